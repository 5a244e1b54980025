//! `top --watch`: redraws a terminal in place, and gives a pipe one whole result for each change.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::source::Source;
use super::view::{Requested, View};
use crate::cli::output::{self, Format};
use crate::cli::survey::{SETTLING_TIME, Surveyed};
use crate::cli::table::{Terminal, screen_size};
use crate::sources::cluster::NodesWatch;
use crate::sources::node::Place;

/// The cluster's objects are watched, so looking at our copy is free. One node is asked each time.
const CLUSTER_PAUSE: Duration = Duration::from_millis(250);
const NODE_PAUSE: Duration = Duration::from_secs(2);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[J";

/// Runs until the reader goes away.
pub(super) async fn run(source: &Source<'_>, mut view: View, format: Format) -> anyhow::Result<()> {
    let mut mirrors = match &source.place {
        Place::Cluster(api) => Some(Mirrors::new(NodesWatch::start(api, &source.selection), &view)),
        _ => None,
    };
    let mut screen = Screen { format, size: screen_size(), frame: String::new(), warnings: Vec::new() };
    while screen.show(source, &view)? {
        let latest = loop {
            tokio::time::sleep(if mirrors.is_some() { CLUSTER_PAUSE } else { NODE_PAUSE }).await;
            match &mut mirrors {
                None => break source.read().await.map_err(|error| format!("{error:#}")),
                Some(mirrors) if mirrors.has_news() || screen.size != screen_size() => break mirrors.view(source),
                Some(_) => {}
            }
        };
        match latest {
            Ok(latest) => view = latest,
            Err(trouble) => view.warnings = vec![format!("these figures may be out of date: {trouble}")],
        }
    }
    Ok(())
}

struct Mirrors {
    watch: NodesWatch,
    /// From when each node that looks stale is shown so. Until then it may be a write on its way.
    stale_from: BTreeMap<String, Instant>,
    viewed_at: Instant,
}

impl Mirrors {
    fn new(watch: NodesWatch, first: &View) -> Self {
        let now = Instant::now();
        let stale = first.nodes.iter().filter(|node| node.stale.is_some());
        Self { watch, stale_from: stale.map(|node| (node.name.clone(), now)).collect(), viewed_at: now }
    }

    fn has_news(&self) -> bool {
        self.watch.has_news() || self.stale_from.values().any(|from| *from > self.viewed_at)
    }

    fn view(&mut self, source: &Source<'_>) -> Result<View, String> {
        let now = Instant::now();
        self.viewed_at = now;
        let mut surveyed = Surveyed::without_pods(self.watch.nodes()?, |_| Requested::default());
        surveyed.survey.knows_pods = self.watch.each_pod(|pod| surveyed.add(pod))?;
        let earlier = std::mem::take(&mut self.stale_from);
        Ok(source.overview(&surveyed, |row| {
            let why = row.stale?;
            let from = earlier.get(row.name).copied().unwrap_or(now + SETTLING_TIME);
            self.stale_from.insert(row.name.to_owned(), from);
            (from <= now).then_some(why)
        }))
    }
}

/// What was last shown.
struct Screen {
    format: Format,
    size: Option<(usize, usize)>,
    frame: String,
    warnings: Vec<String>,
}

impl Screen {
    /// False once no one reads the output.
    fn show(&mut self, source: &Source<'_>, view: &View) -> anyhow::Result<bool> {
        self.size = screen_size();
        let terminal = Terminal::detect();
        let result = self.format.render(view, || source.page(view, terminal))?;
        let in_place = self.size.filter(|_| self.format == Format::Table);
        let frame = match (in_place, self.format) {
            (Some((rows, _)), _) => {
                let warnings = view.warnings.iter().map(|warning| terminal.wrap("", &format!("warning: {warning}")));
                CLEAR_SCREEN.to_owned() + &first_lines(&(warnings.collect::<String>() + &result), rows)
            }
            (None, Format::Table) => result + "\n",
            (None, Format::Json) => result,
            (None, Format::Yaml) => format!("---\n{result}"),
        };
        if in_place.is_none() {
            view.warnings.iter().filter(|warning| !self.warnings.contains(warning)).for_each(output::warn);
            self.warnings.clone_from(&view.warnings);
        }
        let is_read = frame == self.frame || output::print_more(&frame)?;
        self.frame = frame;
        Ok(is_read)
    }
}

/// Leaves the last row to the cursor, or the headings would scroll away.
pub(super) fn first_lines(page: &str, rows: usize) -> String {
    let (count, kept) = (page.lines().count(), rows.saturating_sub(2));
    if count < rows {
        return page.to_owned();
    }
    page.split_inclusive('\n').take(kept).collect::<String>() + &format!("({} more lines)\n", count - kept)
}
