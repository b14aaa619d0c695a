//! Where text is going to be shown.

use std::env;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;

/// What a terminal that does not tell its size is taken to have.
const USUAL_SIZE: (usize, usize) = (80, 24);

#[derive(Clone, Copy, Debug)]
pub struct Screen {
    /// Columns and lines; `None` for a pipe or a file, where nothing is shortened or wrapped.
    pub size: Option<(usize, usize)>,
    pub has_colour: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    Plain,
    Bold,
    Faint,
    Red,
    Green,
    Yellow,
}

impl Screen {
    pub const PLAIN: Self = Self { size: None, has_colour: false };

    pub fn stdout() -> Self {
        Self::of(io::stdout())
    }

    pub fn stderr() -> Self {
        Self::of(io::stderr())
    }

    fn of(stream: impl AsFd + IsTerminal) -> Self {
        if !stream.is_terminal() {
            return Self::PLAIN;
        }
        let size =
            terminal_size::terminal_size_of(stream).map(|(width, height)| (width.0.into(), height.0.into()));
        let wants_none = env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        let is_dumb = env::var_os("TERM").is_none_or(|name| name == "dumb");
        Self { size: size.or(Some(USUAL_SIZE)), has_colour: !wants_none && !is_dumb }
    }

    pub(crate) fn width(&self) -> Option<usize> {
        self.size.map(|(width, _)| width)
    }

    pub(crate) fn paint(&self, style: Style, text: &str) -> String {
        let code = match style {
            _ if !self.has_colour || text.is_empty() => return text.into(),
            Style::Plain => return text.into(),
            Style::Bold => 1,
            Style::Faint => 2,
            Style::Red => 31,
            Style::Green => 32,
            Style::Yellow => 33,
        };
        format!("\x1b[{code}m{text}\x1b[0m")
    }
}
