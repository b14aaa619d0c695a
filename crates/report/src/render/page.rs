//! Lays out paragraphs and tables. All text passes through here, and is made printable here.

use super::screen::{Screen, Style};
use super::shorten::{elide, shorten_all};
use crate::text::printable;
use unicode_width::UnicodeWidthStr;

const GAP: usize = 2;
/// Optional columns go before a column of text gets narrower than this.
const READABLE: usize = 24;
const NARROWEST: usize = 8;
/// The first columns of all tables are padded alike, up to this width.
const SHARED_WIDTH: usize = 40;
/// Without a terminal, a longer name pushes its own row's figures aside and no others.
const PADDED_WIDTH: usize = 72;

#[derive(Clone)]
pub struct Column {
    pub heading: String,
    pub is_text: bool,
    least_width: usize,
    /// 0 if it must be shown. Otherwise the highest goes first when room is short.
    dispensable: u8,
}

impl Column {
    pub fn text(heading: impl AsRef<str>) -> Self {
        Self { heading: printable(heading.as_ref()).into(), is_text: true, least_width: 0, dispensable: 0 }
    }

    pub fn figure(heading: impl AsRef<str>) -> Self {
        Self { is_text: false, ..Self::text(heading) }
    }

    /// As wide as any time, so that tables line up.
    pub fn time(heading: &str) -> Self {
        Self { least_width: "1.23 ms".len(), ..Self::figure(heading) }
    }

    pub fn dispensable(self, dispensable: u8) -> Self {
        Self { dispensable, ..self }
    }
}

pub struct Row {
    pub indent: usize,
    pub style: Style,
    pub cells: Vec<String>,
}

/// A table. The heading of its first column serves as its title.
pub struct Grid {
    pub columns: Vec<Column>,
    pub rows: Vec<Row>,
}

impl Grid {
    pub fn new(columns: impl IntoIterator<Item = Column>) -> Self {
        Self { columns: columns.into_iter().collect(), rows: Vec::new() }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        self.styled_row(0, Style::Plain, cells);
    }

    pub fn styled_row(&mut self, indent: usize, style: Style, cells: impl IntoIterator<Item = String>) {
        let mut cells: Vec<String> = cells.into_iter().map(|cell| printable(&cell).into()).collect();
        cells.resize(self.columns.len(), String::new());
        self.rows.push(Row { indent, style, cells });
    }

    fn indent(row: &Row, column: usize, width: usize) -> usize {
        if column == 0 { row.indent.min(width / 2) } else { 0 }
    }

    /// The width of each column; 0 for one that is left out, as an empty one is.
    fn widths(&self, screen: &Screen) -> Vec<usize> {
        let natural = |(index, column): (usize, &Column)| {
            let cells =
                self.rows.iter().map(|row| Self::indent(row, index, usize::MAX) + row.cells[index].width());
            let widest = cells.clone().max().unwrap_or(0);
            let padded =
                cells.filter(|&width| screen.size.is_some() || width <= PADDED_WIDTH).max().unwrap_or(0);
            if widest == 0 && index > 0 {
                0
            } else {
                padded.max(column.heading.width()).max(column.least_width)
            }
        };
        let mut widths: Vec<_> = self.columns.iter().enumerate().map(natural).collect();
        let Some(room) = screen.width() else { return widths };
        let needed = |widths: &[usize], text_width: usize| {
            let shown = widths.iter().zip(&self.columns).filter(|(width, _)| **width > 0);
            let each = shown
                .map(|(&width, column)| GAP + if column.is_text { width.min(text_width) } else { width });
            each.sum::<usize>().saturating_sub(GAP)
        };
        // Short names get that room too, so that like tables keep the same columns.
        widths[0] = widths[0].max(READABLE);
        while needed(&widths, READABLE.max(room / 4)) > room {
            let optional =
                (0..widths.len()).filter(|&index| widths[index] > 0 && self.columns[index].dispensable > 0);
            let Some(index) = optional.max_by_key(|&index| self.columns[index].dispensable) else { break };
            widths[index] = 0;
        }
        let text_width =
            (NARROWEST..=room).rev().find(|&width| needed(&widths, width) <= room).unwrap_or(NARROWEST);
        for (width, _) in widths.iter_mut().zip(&self.columns).filter(|(_, column)| column.is_text) {
            *width = text_width.min(*width);
        }
        widths
    }

    /// The cells of a column, indented and shortened.
    fn fitted(&self, column: usize, width: usize, screen: &Screen) -> Vec<String> {
        let indent =
            |row| " ".repeat(Self::indent(row, column, screen.width().map_or(usize::MAX, |_| width)));
        let mut cells: Vec<_> = self.rows.iter().map(|row| row.cells[column].clone()).collect();
        if screen.size.is_some() && self.columns[column].is_text {
            let mut order: Vec<_> = (0..cells.len()).collect();
            order.sort_by_key(|&row| indent(&self.rows[row]).len());
            for level in order.chunk_by(|&a, &b| indent(&self.rows[a]) == indent(&self.rows[b])) {
                let names: Vec<_> = level.iter().map(|&row| self.rows[row].cells[column].as_str()).collect();
                let short = shorten_all(&names, width - indent(&self.rows[level[0]]).len());
                level.iter().zip(short).for_each(|(&row, name)| cells[row] = name);
            }
        }
        self.rows.iter().zip(cells).map(|(row, cell)| indent(row) + &cell).collect()
    }

    /// The columns that are shown: whether each is text, its width, and its cells from the heading down.
    fn cells(&self, screen: &Screen) -> Vec<(bool, usize, Vec<String>)> {
        let shown =
            self.columns.iter().zip(self.widths(screen)).enumerate().filter(|(_, (_, width))| *width > 0);
        let columns = shown.map(|(index, (column, width))| {
            let cells: Vec<_> = [elide(&column.heading, width)]
                .into_iter()
                .chain(self.fitted(index, width, screen))
                .collect();
            let used = cells.iter().map(|cell| cell.width()).max().filter(|_| column.is_text);
            (column.is_text, used.map_or(width, |used| used.min(width)), cells)
        });
        columns.collect()
    }

    /// The width that the first column needs, and the most that it can have.
    fn first_width(&self, screen: &Screen) -> (usize, usize) {
        let widths: Vec<_> = self.cells(screen).into_iter().map(|(_, width, _)| width).collect();
        let others: usize = widths.iter().skip(1).map(|width| width + GAP).sum();
        (
            widths.first().copied().unwrap_or(0),
            screen.width().map_or(usize::MAX, |room| room.saturating_sub(others)),
        )
    }

    fn lay_out(&self, screen: &Screen, first_width: usize) -> Vec<String> {
        let mut lines = vec![String::new(); self.rows.len() + 1];
        for (index, (is_text, width, cells)) in self.cells(screen).into_iter().enumerate() {
            let width = if index == 0 { first_width } else { width };
            for (line, cell) in lines.iter_mut().zip(cells) {
                let padding = " ".repeat(width.saturating_sub(cell.width()));
                let parts = if is_text { [&cell, &padding] } else { [&padding, &cell] };
                line.extend([parts[0], parts[1], &" ".repeat(GAP)].map(String::as_str));
            }
        }
        let styles = [Style::Bold].into_iter().chain(self.rows.iter().map(|row| row.style));
        lines.iter().zip(styles).map(|(line, style)| screen.paint(style, line.trim_end())).collect()
    }
}

pub enum Block {
    Space,
    /// A styled label, and text that wraps under its own start.
    Paragraph(Style, String, String),
    /// Text that stays on one line, whole, so that it can be copied.
    Verbatim(Style, String, String),
    Table(Grid),
}

#[derive(Default)]
pub struct Page {
    pub blocks: Vec<Block>,
}

impl Page {
    /// An empty line, if anything precedes and follows it.
    pub fn space(&mut self) {
        self.blocks.push(Block::Space);
    }

    pub fn paragraph(&mut self, style: Style, label: &str, text: &str) {
        self.blocks.push(Block::Paragraph(style, printable(label).into(), printable(text).into()));
    }

    pub fn verbatim(&mut self, style: Style, label: &str, text: &str) {
        self.blocks.push(Block::Verbatim(style, printable(label).into(), printable(text).into()));
    }

    /// Adds the table after a space, if it has rows.
    pub fn table(&mut self, grid: Grid) {
        self.space();
        self.table_under_title(grid);
    }

    pub fn table_under_title(&mut self, grid: Grid) {
        if !grid.rows.is_empty() && !grid.columns.is_empty() {
            self.blocks.push(Block::Table(grid));
        }
    }

    /// For a job's log, which has no width, and which a library's kernel names would fill.
    pub fn shorten_names(&mut self) {
        for block in &mut self.blocks {
            let Block::Table(Grid { columns, rows }) = block else { continue };
            for column in (0..columns.len()).filter(|&column| columns[column].is_text) {
                let names: Vec<_> = rows.iter().map(|row| row.cells[column].as_str()).collect();
                let short = shorten_all(&names, PADDED_WIDTH);
                rows.iter_mut().zip(short).for_each(|(row, name)| row.cells[column] = name);
            }
        }
    }

    pub fn remove_spaces(&mut self) {
        self.blocks.retain(|block| !matches!(block, Block::Space));
    }

    /// The width of each table's first column: the same for all, as far as they allow.
    fn first_widths(&self, screen: &Screen) -> Vec<usize> {
        let bounds = self.blocks.iter().filter_map(|block| match block {
            Block::Table(grid) => Some(grid.first_width(screen)),
            _ => None,
        });
        let bounds: Vec<_> = bounds.collect();
        let widest = bounds.iter().map(|&(least, _)| least).max().unwrap_or(0).min(SHARED_WIDTH);
        let shared = bounds.iter().fold(widest, |shared, &(_, most)| shared.min(most.max(READABLE)));
        bounds.into_iter().map(|(least, most)| shared.min(most).max(least)).collect()
    }

    pub fn render(&self, screen: &Screen) -> String {
        let mut first_widths = self.first_widths(screen).into_iter();
        let mut lines: Vec<String> = Vec::new();
        for block in &self.blocks {
            match block {
                Block::Space => {
                    lines.extend(lines.last().is_some_and(|last| !last.is_empty()).then(String::new))
                }
                Block::Paragraph(style, label, text) => {
                    let wrapped = wrap(text, screen.width().map(|room| room.saturating_sub(label.width())));
                    let indents = std::iter::repeat(" ".repeat(label.width()));
                    let starts = [screen.paint(*style, label)].into_iter().chain(indents);
                    lines.extend(starts.zip(wrapped).map(|(start, line)| start + &line));
                }
                Block::Verbatim(style, label, text) => lines.push(screen.paint(*style, label) + text),
                Block::Table(grid) => lines.extend(grid.lay_out(screen, first_widths.next().unwrap_or(0))),
            }
        }
        lines.pop_if(|last| last.is_empty());
        lines.into_iter().map(|line| line + "\n").collect()
    }
}

/// A path, an address or a `command` stays in one piece, so that it can be copied.
fn wrap(text: &str, width: Option<usize>) -> Vec<String> {
    let Some(width) = width else { return vec![text.into()] };
    let words = textwrap::WordSeparator::Custom(|line| {
        let mut is_in_command = false;
        let ends_a_word = move |character| {
            is_in_command ^= character == '`';
            character == ' ' && !is_in_command
        };
        Box::new(line.split_inclusive(ends_a_word).map(textwrap::core::Word::from))
    });
    let options = textwrap::Options::new(width).word_separator(words).break_words(false);
    let options = options.word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::wrap(text, options).into_iter().map(String::from).collect()
}
