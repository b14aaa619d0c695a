//! Folded stacks: a line for each stack, with its names from the outermost on, and then its nanoseconds.

use crate::profile::{Profile, ROOT, Subject};
use foldhash::HashMap;
use std::fmt::Write as _;
use std::io::{self, Write};

#[derive(Default)]
struct Node<'a> {
    name: &'a str,
    parent: usize,
    children: Vec<usize>,
    own: u64,
    /// With that of its descendants.
    total: u64,
}

/// A profile's stacks by name alone, so that a function's lines, and all threads and ranks, are merged.
pub struct NameTree<'a> {
    nodes: Vec<Node<'a>>,
    by_name: HashMap<(usize, &'a str), usize>,
}

impl<'a> NameTree<'a> {
    /// Stacks of the CPU begin with their program's name.
    pub fn of(profile: &'a Profile) -> Self {
        let mut tree = Self { nodes: vec![Node::default()], by_name: HashMap::default() };
        let mut known = HashMap::default();
        for total in &profile.totals {
            let base = match profile.subject {
                Subject::Cpu => tree.child(0, profile.program_of(total.track)),
                Subject::Gpu => 0,
            };
            known.insert((base, ROOT), base);
            let new: Vec<_> = profile
                .levels_of(total.stack)
                .take_while(|&level| !known.contains_key(&(base, level)))
                .collect();
            for &index in new.iter().rev() {
                let level = &profile.levels[index as usize];
                known.insert((base, index), tree.child(known[&(base, level.parent)], &level.name));
            }
            let node = &mut tree.nodes[known[&(base, total.stack)]];
            node.own = node.own.saturating_add(total.nanoseconds);
        }
        for index in (1..tree.nodes.len()).rev() {
            let node = &mut tree.nodes[index];
            node.total = node.total.saturating_add(node.own);
            let (parent, total) = (node.parent, node.total);
            tree.nodes[parent].total = tree.nodes[parent].total.saturating_add(total);
        }
        tree
    }

    fn child(&mut self, parent: usize, name: &'a str) -> usize {
        *self.by_name.entry((parent, name)).or_insert_with(|| {
            let index = self.nodes.len();
            self.nodes[parent].children.push(index);
            self.nodes.push(Node { name, parent, ..Default::default() });
            index
        })
    }

    pub fn total(&self) -> u64 {
        self.nodes[0].total
    }

    /// Writes the lines in order of name. A stack that is not outermost and has less than `least` nanoseconds
    /// is counted as its caller. `space` replaces a space that a reader would misread.
    pub fn write(&self, least: u64, space: &str, out: &mut dyn Write) -> io::Result<()> {
        let (mut line, mut pending) = (String::new(), vec![(0, 0)]);
        while let Some((index, length)) = pending.pop() {
            let node = &self.nodes[index];
            let is_shown = |child: &usize| index == 0 || self.nodes[*child].total >= least;
            let mut children: Vec<_> = node.children.iter().copied().filter(is_shown).collect();
            let own =
                children.iter().fold(node.total, |rest, &child| rest.saturating_sub(self.nodes[child].total));
            line.truncate(length);
            if index != 0 {
                line.extend((length > 0).then_some(';'));
                push_name(&mut line, node.name, own > 0, space);
            }
            if own > 0 {
                writeln!(out, "{line} {own}")?;
            }
            children.sort_unstable_by_key(|&child| std::cmp::Reverse(self.nodes[child].name));
            pending.extend(children.into_iter().map(|child| (child, line.len())));
        }
        Ok(())
    }
}

/// Escapes what would end the name or the line, act on a terminal, or not be allowed in XML.
fn push_name(line: &mut String, name: &str, ends_a_line: bool, space: &str) {
    if name.is_empty() {
        return line.push_str("[unnamed]");
    }
    // Readers trim a line, take "# " for a comment, and a number before the count for a second count.
    let before_number = name.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.');
    let is_misread =
        |at: usize| at == 0 || (ends_a_line && at + 1 == before_number.len()) || &name[..at] == "#";
    for (at, letter) in name.char_indices() {
        match letter {
            ' ' if is_misread(at) => line.push_str(space),
            '\n' | '\r' | '\t' => line.extend(letter.escape_default()),
            _ if letter.is_control() || matches!(letter, ';' | '\u{fffe}' | '\u{ffff}') => {
                for byte in letter.encode_utf8(&mut [0; 4]).bytes() {
                    let _ = write!(line, "\\x{byte:02x}");
                }
            }
            _ => line.push(letter),
        }
    }
}

pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    NameTree::of(profile).write(0, "\\x20", out)
}

#[cfg(test)]
mod tests {
    use super::push_name;

    #[test]
    fn a_name_stays_one_frame() {
        for (name, written) in [
            ("f(int, \"é\") <b>", "f(int, \"é\") <b>"),
            ("[u8; 4]", "[u8\\x3b 4]"),
            ("a\nb\x1b[2J\u{9b}", "a\\nb\\x1b[2J\\xc2\\x9b"),
            ("the step 17", "the step_17"),
            ("# note ", "#_note_"),
            (" 1.5", "_1.5"),
            ("", "[unnamed]"),
        ] {
            let mut line = String::new();
            push_name(&mut line, name, true, "_");
            assert_eq!(line, written);
        }
    }
}
