//! `top --watch`: redraws a terminal in place, and gives a pipe one whole result for each change.

use std::collections::BTreeSet;
use std::io::IsTerminal;
use std::time::Duration;

use tokio::sync::watch::Receiver;

use super::source::{NamedNode, Source, overview};
use super::view::{NodeView, View};
use crate::cli::output::{self, Format};
use crate::cli::table::Terminal;
use crate::model::nrt::Nrt;
use crate::sources::cluster::{Mirror, Watched, paths};

/// The cluster's objects are watched, so looking at our copy is free. One node is asked each time.
const CLUSTER_PAUSE: Duration = Duration::from_millis(250);
const NODE_PAUSE: Duration = Duration::from_secs(2);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[J";

/// Runs until the reader goes away.
pub(super) async fn run(source: &Source<'_>, mut view: View, format: Format) -> anyhow::Result<()> {
    let mut mirrors = match source {
        Source::Cluster { api, selector } => Some(Mirrors {
            objects: Mirror::follow(api, paths::NRTS.to_owned()),
            nodes: Mirror::follow(api, paths::nodes_labelled(*selector)),
            are_selected: selector.is_some(),
        }),
        _ => None,
    };
    let mut screen = Screen { format, size: screen_size(), frame: String::new(), warnings: Vec::new() };
    while screen.show(source, &view)? {
        let latest = loop {
            tokio::time::sleep(if mirrors.is_some() { CLUSTER_PAUSE } else { NODE_PAUSE }).await;
            match &mut mirrors {
                None => break source.read().await.map_err(|error| format!("{error:#}")),
                Some(mirrors) if mirrors.has_news() || screen.size != screen_size() => break mirrors.view(),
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
    objects: Receiver<Mirror<Nrt>>,
    nodes: Receiver<Mirror<NamedNode>>,
    are_selected: bool,
}

impl Mirrors {
    fn has_news(&self) -> bool {
        let have_answered = self.objects.borrow().has_answered() && self.nodes.borrow().has_answered();
        have_answered && [self.objects.has_changed(), self.nodes.has_changed()].iter().flatten().any(|has| *has)
    }

    fn view(&mut self) -> Result<View, String> {
        let published = current(&mut self.objects, NodeView::from_object);
        let names = current(&mut self.nodes, |node| node.metadata.name.clone());
        let can_do_without = !self.are_selected && self.nodes.borrow().is_forbidden();
        let names = if can_do_without { BTreeSet::new() } else { names? };
        Ok(overview(published?, &names, self.are_selected))
    }
}

fn current<T: Watched, U, All: FromIterator<U>>(
    mirror: &mut Receiver<Mirror<T>>,
    convert: impl Fn(&T) -> U,
) -> Result<All, String> {
    let mirror = mirror.borrow_and_update();
    match (&mirror.trouble, mirror.objects()) {
        (None, Some(objects)) => Ok(objects.map(|object| convert(object)).collect()),
        (Some(trouble), _) => Err(trouble.to_string()),
        (None, None) => Err("the watch has not started yet".to_owned()),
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

/// Rows and columns, if standard output is a terminal that can be redrawn.
fn screen_size() -> Option<(usize, usize)> {
    let stdout = std::io::stdout();
    let size = rustix::termios::tcgetwinsize(&stdout).ok().filter(|size| size.ws_row > 0)?;
    let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
    (stdout.is_terminal() && !is_dumb).then_some((size.ws_row.into(), size.ws_col.into()))
}

/// Leaves the last row to the cursor, or the headings would scroll away.
pub(super) fn first_lines(page: &str, rows: usize) -> String {
    let (count, kept) = (page.lines().count(), rows.saturating_sub(2));
    if count < rows {
        return page.to_owned();
    }
    page.split_inclusive('\n').take(kept).collect::<String>() + &format!("({} more lines)\n", count - kept)
}
