//! Plain aligned tables in kubectl's manner, with bars and a little colour.

use std::io::stdout;

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use terminal_size::{Height, Width, terminal_size_of};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::base::text;

const GAP: &str = "  ";

/// What standard output can show.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Terminal {
    pub has_colour: bool,
    /// `None` for a pipe or a file, whose lines may be any length.
    pub width: Option<usize>,
}

impl Terminal {
    pub(crate) fn detect() -> Self {
        let asked = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
        let measured = || terminal_size_of(stdout()).map(|(Width(columns), _)| columns.into());
        Self {
            has_colour: AutoStream::choice(&stdout()) != ColorChoice::Never && !is_dumb(),
            width: asked.or_else(measured).filter(|width| *width > 0),
        }
    }

    pub(crate) fn paint(self, cell: &Cell) -> String {
        if self.has_colour { format!("{0}{1}{0:#}", cell.style, cell.text) } else { cell.text.clone() }
    }

    /// Any text as indented, printable lines that fit. A word is cut only if it is longer than a line.
    pub(crate) fn wrap(self, indent: &str, text: &str) -> String {
        let room = self.width.map_or(usize::MAX, |width| width.saturating_sub(indent.width()).max(1));
        let text = text::printable(text);
        let mut lines: Vec<String> = Vec::new();
        for piece in text.split(' ').flat_map(|word| pieces(word, room)) {
            match lines.last_mut().filter(|line| line.width() + 1 + piece.width() <= room) {
                Some(line) => line.extend([" ", piece]),
                None => lines.push(piece.to_owned()),
            }
        }
        lines.iter().flat_map(|line| [indent, line, "\n"]).collect()
    }
}

/// Rows and columns, if standard output is a terminal that can be redrawn.
pub(crate) fn screen_size() -> Option<(usize, usize)> {
    let (Width(columns), Height(rows)) = terminal_size_of(stdout())?;
    (!is_dumb()).then_some((rows.into(), columns.into()))
}

/// `anstream` would colour even such a terminal, where `CI` is set.
fn is_dumb() -> bool {
    std::env::var_os("TERM").is_some_and(|name| name == "dumb")
}

/// One of the labelled lines above a table.
pub(crate) fn line(label: &str, text: impl AsRef<str>) -> String {
    format!("{:<13}{}\n", format!("{label}:"), text::printable(text.as_ref()))
}

/// A word in parts of at most `room` columns.
fn pieces(mut word: &str, room: usize) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let mut used = 0;
        let overflow = word.char_indices().find(|&(index, character)| {
            used += character.width().unwrap_or(0);
            used > room && index > 0
        });
        let piece;
        (piece, word) = word.split_at(overflow.map_or(word.len(), |(index, _)| index));
        (!piece.is_empty()).then_some(piece)
    })
}

/// Text that is safe to print, whatever it was made from.
#[derive(Clone, Debug, Default)]
pub(crate) struct Cell {
    text: String,
    style: Style,
}

impl<T: std::fmt::Display> From<T> for Cell {
    fn from(value: T) -> Self {
        Self { text: text::printable(&value.to_string()).into_owned(), style: Style::new() }
    }
}

impl Cell {
    pub(crate) fn styled(self, style: Style) -> Self {
        Self { style, ..self }
    }

    /// A bar that is empty only when nothing is used, and full only when nothing is left.
    pub(crate) fn bar(used: u64, total: u64, width: usize) -> Self {
        let share = if total == 0 { 0.0 } else { used as f64 / total as f64 };
        let filled = match share {
            0.0 => 0,
            1.0.. => width,
            _ => ((share * width as f64).round() as usize).min(width.saturating_sub(1)).max(1),
        };
        let colour = match share {
            0.9.. => AnsiColor::Red,
            0.7.. => AnsiColor::Yellow,
            _ => AnsiColor::Green,
        };
        Self { text: "█".repeat(filled) + &"░".repeat(width.saturating_sub(filled)), style: colour.on_default() }
    }
}

#[derive(Debug)]
pub(crate) struct Table {
    is_right_aligned: Vec<bool>,
    rows: Vec<Vec<Cell>>,
}

impl Table {
    /// A heading that starts with `>` sets its column to the right, for figures.
    pub(crate) fn new<'a>(headings: impl IntoIterator<Item = &'a str>) -> Self {
        let column = |heading: &str| {
            (heading.starts_with('>'), Cell::from(heading.trim_start_matches('>')).styled(Style::new().bold()))
        };
        let (is_right_aligned, headings) = headings.into_iter().map(column).unzip();
        Self { is_right_aligned, rows: vec![headings] }
    }

    pub(crate) fn row(&mut self, cells: impl IntoIterator<Item = Cell>) {
        self.rows.push(cells.into_iter().collect());
    }

    pub(crate) fn fits(&self, terminal: Terminal) -> bool {
        let needed = || self.widths().iter().map(|width| width + GAP.len()).sum::<usize>().saturating_sub(GAP.len());
        terminal.width.is_none_or(|width| needed() <= width)
    }

    fn widths(&self) -> Vec<usize> {
        let widest =
            |column: usize| self.rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.text.width()).max();
        (0..self.is_right_aligned.len()).filter_map(widest).collect()
    }

    pub(crate) fn render(&self, terminal: Terminal) -> String {
        let widths = self.widths();
        let mut page = String::new();
        for row in &self.rows {
            let padded =
                row.iter().zip(&widths).zip(&self.is_right_aligned).map(|((cell, width), is_right_aligned)| {
                    let padding = " ".repeat(width - cell.text.width());
                    if *is_right_aligned { padding + &terminal.paint(cell) } else { terminal.paint(cell) + &padding }
                });
            page += text::join(padded, GAP).trim_end();
            page.push('\n');
        }
        page
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_under_wide_and_hostile_text() {
        let mut table = Table::new(["NAME", ">N"]);
        table.row(["ポッド".into(), 7.into()]);
        table.row(["a\nb".into(), 10.into()]);
        assert_eq!(table.render(Terminal::default()), "NAME     N\nポッド   7\na\\nb    10\n");
    }

    #[test]
    fn wrapping_cuts_only_a_word_that_is_longer_than_a_line() {
        let terminal = Terminal { width: Some(7), has_colour: false };
        assert_eq!(terminal.wrap(" ", "ab cd efgh ポッドです\n"), " ab cd\n efgh\n ポッド\n です\\n\n");
    }

    #[test]
    fn a_bar_never_rounds_to_empty_or_full() {
        assert_eq!([0, 1, 999, 1000].map(|used| Cell::bar(used, 1000, 4).text), ["░░░░", "█░░░", "███░", "████"]);
    }
}
