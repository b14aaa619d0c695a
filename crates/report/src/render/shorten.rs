//! Fits names into a column, so that they stay readable and distinct.

use crate::text::without_last_brackets;
use foldhash::{HashMap, HashSet};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

const DEEPEST_TEMPLATE_SHOWN: usize = 3;

/// `names`, none wider than `width`. Those that differ still do.
pub fn shorten_all(names: &[&str], width: usize) -> Vec<String> {
    let mut short: Vec<_> = names.iter().map(|name| shorten(name, width)).collect();
    show_where_they_part(names, &mut short, width);
    let mut alike = HashMap::<String, Vec<usize>>::default();
    short.iter().enumerate().for_each(|(index, name)| alike.entry(name.clone()).or_default().push(index));
    for mut members in alike.into_values() {
        members.sort_by_key(|&member| names[member]);
        let same_names: Vec<_> = members.chunk_by(|&a, &b| names[a] == names[b]).collect();
        for (place, same) in same_names.iter().enumerate().filter(|(_, same)| names[same[0]].width() > width)
        {
            // In sorted order, the names that share the most with this one are its neighbours.
            let neighbours = [place.wrapping_sub(1), place + 1].map(|place| same_names.get(place));
            let name = names[same[0]];
            let shared = neighbours.into_iter().flatten().map(|other| shared_prefix(name, names[other[0]]));
            if let Some(shared) = shared.max() {
                same.iter().for_each(|&member| short[member] = around(name, shared, width));
            }
        }
    }
    number_what_is_still_alike(names, &mut short, width);
    short
}

/// Long texts that begin alike, as a library's calls with their arguments do, go on from their first difference.
fn show_where_they_part(names: &[&str], short: &mut [String], width: usize) {
    let mut families = HashMap::<&str, Vec<usize>>::default();
    for (index, name) in names.iter().enumerate().filter(|(_, name)| name.width() > width) {
        if short[index] == elide(name, width) {
            families.entry(head(name, width / 2)).or_default().push(index);
        }
    }
    for members in families.into_values() {
        let first = names[members[0]];
        let others = members.iter().map(|&member| names[member]).filter(|&name| name != first);
        let Some(shared) = others.map(|name| shared_prefix(first, name)).min() else { continue };
        // The word before the first that differs may say what that is.
        let from = first[..shared].rmatch_indices([' ', ',']).nth(1).map_or(shared, |(at, _)| at + 1);
        let from = from.max(shared - tail(&first[..shared], width / 4).len());
        for member in members {
            let start = head(first, width / 3);
            let rest = head(&names[member][from..], width.saturating_sub(start.width() + 2));
            short[member] = format!("{start}…{rest}{}", if names[member].ends_with(rest) { "" } else { "…" });
        }
    }
}

fn number_what_is_still_alike(names: &[&str], short: &mut [String], width: usize) {
    let mut taken: HashSet<String> =
        names.iter().filter(|name| name.width() <= width).map(|&name| name.into()).collect();
    let (mut chosen, mut numbers) = (HashMap::<&str, String>::default(), HashMap::<String, usize>::default());
    for (name, short) in names.iter().zip(short).filter(|(name, _)| name.width() > width) {
        let choose = || {
            let (number, mut candidate) = (numbers.entry(short.clone()).or_insert(1), short.clone());
            while !taken.insert(candidate.clone()) {
                *number += 1;
                let suffix = format!(" #{number}");
                candidate = elide(short, width.saturating_sub(suffix.len())) + &suffix;
            }
            candidate
        };
        *short = chosen.entry(name).or_insert_with(choose).clone();
    }
}

/// Leaves out ever more, the least telling first.
pub fn shorten(name: &str, width: usize) -> String {
    if name.width() <= width {
        return name.into();
    }
    let bare = without_signature(name);
    let unqualified = without_scopes(&bare);
    let collapsed = (1..=DEEPEST_TEMPLATE_SHOWN).rev().map(|depth| collapse_templates(&unqualified, depth));
    let mut forms = [bare, unqualified.clone()].into_iter().chain(collapsed);
    forms.find(|form| form.width() <= width).unwrap_or_else(|| {
        let form = collapse_templates(&unqualified, 1);
        // What comes before the brackets matters more than what is in them.
        let mut brackets = [('<', '>'), ('(', ')')].into_iter();
        let fits = |open| form.find(open).is_some_and(|at| at + 3 <= width);
        match brackets.find(|&(open, close)| form.ends_with(close) && fits(open)) {
            Some((_, close)) => format!("{}…{close}", head(&form, width - 2)),
            None => with_tile(&form, width).unwrap_or_else(|| elide(&form, width)),
        }
    })
}

/// The start of a generated name, and its first word such as `MT128x64x16`: a GEMM's tile.
fn with_tile(name: &str, width: usize) -> Option<String> {
    let has_sizes = |three: &[u8]| three[0].is_ascii_digit() && three[1] == b'x' && three[2].is_ascii_digit();
    let at = name.as_bytes().windows(3).position(has_sizes)?;
    let start = name[..at].trim_end_matches(char::is_alphanumeric);
    let end = name.len() - name[at..].trim_start_matches(char::is_alphanumeric).len();
    let tile = &name[start.len()..end];
    match name[..end].width() < width {
        true => Some(format!("{}…", &name[..end])),
        false => Some(format!(
            "{}…{tile}…",
            head(start, width.checked_sub(tile.width() + 2).filter(|&room| room > 3)?)
        )),
    }
}

/// A C++ function without its `void` and its parameters. Other text stays as it is.
fn without_signature(name: &str) -> String {
    let name = name.replace("(anonymous namespace)::", "");
    match without_last_brackets(&name).filter(|_| name.ends_with(')')) {
        Some(bare) if !bare.is_empty() && !bare.ends_with(' ') => bare.trim_start_matches("void ").into(),
        _ => name,
    }
}

fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn without_scopes(name: &str) -> String {
    let without_scope = |part| match str::strip_suffix(part, "::") {
        Some(scoped) if scoped.ends_with(is_in_word) => scoped.trim_end_matches(is_in_word),
        _ => part,
    };
    name.split_inclusive("::").map(without_scope).collect()
}

/// Shows template arguments down to `shown` levels, and `<…>` for those below.
fn collapse_templates(name: &str, shown: usize) -> String {
    if name.matches('<').count() != name.matches('>').count() {
        return name.into();
    }
    let (mut result, mut depth) = (String::new(), 0usize);
    for character in name.chars() {
        depth = depth.saturating_sub(usize::from(character == '>'));
        if depth <= shown {
            result.push(character);
        }
        if character == '<' {
            result.extend((depth == shown).then_some('…'));
            depth += 1;
        }
    }
    result.replace("> >", ">>")
}

fn shared_prefix(a: &str, b: &str) -> usize {
    a.chars().zip(b.chars()).take_while(|(a, b)| a == b).map(|(a, _)| a.len_utf8()).sum()
}

/// The start of the function's name, and then the word in which `name` first differs from another, at `at`.
fn around(name: &str, at: usize, width: usize) -> String {
    let word = name[..at].trim_end_matches(char::is_alphanumeric).len();
    let from = word.max(at - tail(&name[..at], width / 2).len());
    let function = without_scopes(&without_signature(name));
    let start_width = (width * 3 / 5).min(width.saturating_sub(name[from..at].width() + 4));
    let own_name = function.split_inclusive('<').next().unwrap_or_default();
    let tiled = with_tile(own_name, start_width + 1);
    let start =
        tiled.as_deref().map_or_else(|| head(own_name, start_width), |start| start.trim_end_matches('…'));
    let (rest, room) = (without_scopes(&name[from..]), width.saturating_sub(start.width() + 1));
    match rest.width() <= room {
        true => format!("{start}…{rest}"),
        false => elide(&format!("{start}…{}…", head(&rest, room.saturating_sub(1))), width),
    }
}

fn bytes_within(characters: impl Iterator<Item = char>, width: usize) -> usize {
    let mut used = 0;
    let fitting = characters.take_while(|character| {
        used += character.width().unwrap_or(0);
        used <= width
    });
    fitting.map(char::len_utf8).sum()
}

fn head(text: &str, width: usize) -> &str {
    &text[..bytes_within(text.chars(), width)]
}

fn tail(text: &str, width: usize) -> &str {
    &text[text.len() - bytes_within(text.chars().rev(), width)..]
}

/// `text` without as much of its middle as it takes.
pub fn elide(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.into();
    }
    let end = tail(text, width / 3);
    format!("{}…{end}", head(text, width.saturating_sub(end.width() + 1)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn elementwise(functor: &str) -> String {
        format!(
            "void at::native::vectorized_elementwise_kernel<4, at::native::BinaryFunctor<float, float, \
             at::native::{functor}<float> >, std::array<char*, 3ul> >(int, std::array<char*, 3ul>)"
        )
    }

    #[test]
    fn the_least_telling_goes_first() {
        let name = "void model::scale<model::Pair<float, int>, 2>(float*)";
        let shown = [53, 52, 39, 25, 12].map(|width| shorten(name, width));
        let expected = [
            name,
            "model::scale<model::Pair<float, int>, 2>",
            "scale<Pair<float, int>, 2>",
            "scale<Pair<…>, 2>",
            "scale<Pair…>",
        ];
        assert_eq!(shown, expected);
    }

    #[test]
    fn names_that_differ_deep_inside_show_where() {
        let names = [elementwise("MulFunctor"), elementwise("DivFunctor")];
        let shown = shorten_all(&[&names[0], &names[1]], 40);
        assert!(
            shown[0].starts_with("vectorized_elementwise") && shown[0].contains("MulFunctor"),
            "{shown:?}"
        );
        assert!(shown[1].contains("DivFunctor"), "{shown:?}");
    }

    #[test]
    fn a_gemm_keeps_its_tile() {
        let name = |tile, option| {
            format!("Cijk_Ailk_Bljk_SB_Bias_UserArgs_MT{tile}_MI16x16x1_{0}{option}{0}", "GSU1_".repeat(60))
        };
        let names = [name("256x128x16", "WG8"), name("64x64x32", "WG8"), name("64x64x32", "WG4")];
        let names = names.each_ref().map(String::as_str);
        assert_eq!(shorten_all(&names[..1], 24), ["Cijk_Ailk_…MT256x128x16…"]);
        for width in [32, 40, 72] {
            let shown = shorten_all(&names, width);
            assert!(shown[0].contains("MT256x128x16"), "{shown:?}");
            assert!(shown[2].contains("MT64x64x32") && shown[2].contains("WG4"), "{shown:?}");
        }
    }

    #[test]
    fn a_librarys_calls_show_their_sizes() {
        let call = |m| {
            format!(
                "./bench -f gemm -r f32_r --transposeA N --transposeB N -m {m} -n 64 -k 8 --alpha 1 --ldc {m}"
            )
        };
        assert_eq!(
            shorten_all(&[&call(4096), &call(100)], 45),
            [
                "./bench -f gemm…-m 4096 -n 64 -k 8 --alpha 1…",
                "./bench -f gemm…-m 100 -n 64 -k 8 --alpha 1 …"
            ]
        );
    }

    #[test]
    fn distinct_names_stay_distinct_and_within_every_width() {
        let mut names: Vec<_> = ["A", "B", "AB", "日本語"].map(elementwise).into();
        names.extend(
            ["k(int)", "k(long)", "k", "k #2", "a::kernel(float*)", "b::kernel(float*)"].map(String::from),
        );
        names.extend((0..30).map(|index| format!("{0}{1}{0}{2}{0}", "日".repeat(40), index % 5, index / 5)));
        let names: Vec<_> = names.iter().map(String::as_str).collect();
        for width in 6..200 {
            let shown = shorten_all(&names, width);
            assert_eq!(shown.iter().collect::<HashSet<_>>().len(), names.len(), "{shown:?}");
            assert!(shown.iter().all(|name| name.width() <= width), "{width}: {shown:?}");
        }
    }
}
