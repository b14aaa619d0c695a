//! A report or a diff as one page that needs no other file and no network.
//!
//! Its sentences and tables are those of the text. A script draws the charts from figures in the page, and gives
//! the program's text to the browser only as text.

mod charts;
mod flames;

pub use charts::Charts;

use crate::diff::Diff;
use crate::render::page::{Block, Grid, Page};
use crate::render::screen::Style;
use crate::render::shorten::{elide, shorten_all};
use crate::report::Report;
use crate::text::printable;
use serde_json::{Value, json};
use std::fmt::Write;

/// The text and tables stay within this, and the charts within less, so that the page is under 5 MB.
const MOST_TEXT_BYTES: usize = 2 << 20;
const MOST_ROWS: usize = 256;
/// A cell shows a name up to the first width, and as a tip up to the second.
const NAME_WIDTHS: [usize; 2] = [90, 1000];
const LONGEST_SENTENCE: usize = 4000;
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";

pub(crate) fn of_report(report: &Report) -> String {
    let steps = report.analysis.steps.iter().map(|steps| charts::step_series("", steps));
    let data = json!({
        "steps": Vec::from_iter(steps),
        "timeline": report.charts.as_ref().map(|charts| &charts.timeline),
        "flames": report.charts.as_ref().map(|charts| &charts.flames),
        "ranks": report.analysis.ranks.as_ref().map(charts::heat_map),
    });
    document(&report.run.command, |rows| crate::render::full_page(report, None, rows), &data)
}

pub(crate) fn of_diff(diff: &Diff, threshold: Option<f64>) -> String {
    let steps = ["before", "after"].into_iter().zip(&diff.first_steps);
    let steps = steps.filter_map(|(side, steps)| Some(charts::step_series(side, steps.as_ref()?)));
    let page = |rows| {
        let mut page = Page::default();
        page.verbatim(Style::Bold, &format!("rocprof-rs diff: {}", diff.after.command.join(" ")), "");
        match threshold.map(|percent| (percent, diff.gate(percent))) {
            Some((_, Some(why))) => page.paragraph(Style::Red, "fails: ", &why),
            Some((percent, None)) => {
                page.paragraph(Style::Green, "passes ", &format!("the gate at {percent}%"))
            }
            None => {}
        }
        page.blocks.extend(diff.page(rows).blocks);
        page
    };
    document(&diff.after.command, page, &json!({ "steps": Vec::from_iter(steps) }))
}

fn document(command: &[String], page: impl Fn(usize) -> Page, data: &Value) -> String {
    let fewer = |&rows: &usize| Some(rows / 4).filter(|&rows| rows > 0);
    let mut bodies = std::iter::successors(Some(MOST_ROWS), fewer).map(|rows| (rows, body(&page(rows))));
    let fitting = bodies.find(|(rows, (_, is_whole))| *is_whole || *rows == 1);
    format!(
        "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>rocprof-rs: {}</title>\n<style>\n{}</style>\n<main>\n{}</main>\n\
         <script type=\"application/json\" id=\"data\">{}</script>\n<script>\n{}</script>\n</html>\n",
        escape(&elide(&printable(&command.join(" ")), NAME_WIDTHS[0])),
        include_str!("page.css"),
        fitting.map(|(_, (body, _))| body).unwrap_or_default(),
        // Without a `<`, nothing in it can end its element.
        data.to_string().replace('<', "\\u003c"),
        include_str!("page.js"),
    )
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

/// Characters without width do not count for `elide`.
fn bounded(text: &str, width: usize) -> String {
    escape(&elide(text, width).chars().take(2 * width).collect::<String>())
}

fn class(style: Style) -> &'static str {
    match style {
        Style::Plain => "",
        Style::Bold => " class=\"bold\"",
        Style::Faint => " class=\"faint\"",
        Style::Red => " class=\"red\"",
        Style::Green => " class=\"green\"",
        Style::Yellow => " class=\"yellow\"",
    }
}

/// The elements, and whether all found room. The charts go before the first table.
fn body(page: &Page) -> (String, bool) {
    let (mut html, mut charts) = (String::new(), Some("<div id=\"charts\"></div>\n"));
    let mut is_whole = true;
    for block in &page.blocks {
        let element = match block {
            Block::Space => continue,
            Block::Verbatim(_, title, _) if html.is_empty() => format!("<h1>{}</h1>\n", bounded(title, 200)),
            Block::Paragraph(style, label, text) | Block::Verbatim(style, label, text) => {
                let [label, text] = [label, text].map(|text| bounded(text, LONGEST_SENTENCE));
                format!("<p><span{}>{label}</span>{text}</p>\n", class(*style))
            }
            Block::Table(grid) => charts.take().unwrap_or_default().to_owned() + &table(grid),
        };
        match html.len() + element.len() <= MOST_TEXT_BYTES {
            true => html.push_str(&element),
            false => is_whole = false,
        }
    }
    if !is_whole {
        html.push_str("<p>Some tables are left out, to keep the page small. The text report has them.</p>\n");
    }
    (html + charts.unwrap_or_default(), is_whole)
}

fn table(grid: &Grid) -> String {
    let is_used = |&column: &usize| column == 0 || grid.rows.iter().any(|row| !row.cells[column].is_empty());
    let (mut head, mut rows) = (String::new(), vec![String::new(); grid.rows.len()]);
    for index in (0..grid.columns.len()).filter(is_used) {
        let column = &grid.columns[index];
        let align = if column.is_text { " class=\"text\"" } else { "" };
        let _ = write!(
            head,
            "<th{align}><button>{}</button></th>",
            bounded(column.heading.trim(), NAME_WIDTHS[0])
        );
        let cells: Vec<_> = grid.rows.iter().map(|row| row.cells[index].as_str()).collect();
        for ((html, row), short) in rows.iter_mut().zip(&grid.rows).zip(shorten_all(&cells, NAME_WIDTHS[0])) {
            let whole = &row.cells[index];
            let tip = (short != *whole).then(|| format!(" title=\"{}\"", bounded(whole, NAME_WIDTHS[1])));
            let indent = " ".repeat(if index == 0 { row.indent } else { 0 });
            let _ = write!(
                html,
                "<td{align}{}>{indent}{}</td>",
                tip.unwrap_or_default(),
                bounded(&short, NAME_WIDTHS[0])
            );
        }
    }
    let rows =
        rows.iter().zip(&grid.rows).map(|(cells, row)| format!("<tr{}>{cells}</tr>\n", class(row.style)));
    format!(
        "<section><table><thead><tr>{head}</tr></thead><tbody>\n{}</tbody></table></section>\n",
        String::from_iter(rows)
    )
}
