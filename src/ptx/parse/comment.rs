//! Finds the marks in the text of a comment, and the words that only look like marks.
//!
//! A mark that was ignored would leave its claim unchecked. So this file errs on the side of finding one, and the
//! parser refuses whatever it finds but cannot read. Other uses of `@` are left alone:
//!
//! | comment | what is found |
//! |---|---|
//! | `// @range x 0 9 @wraps` | two marks |
//! | `// @nowrap`, `// @ range x 0 9`, `// @Item i`, `// @bound x 0 9` | a misspelt mark |
//! | `// @p bra DONE;`, `/** @param x */`, `// ann@stage.org` | nothing |

use super::bound;
use strsim::osa_distance;

/// The second is the full-width form, which East Asian keyboards type.
pub const AT_SIGNS: [char; 2] = ['@', '\u{ff20}'];

const NAMES: [&str; 5] = ["@range", "@no-wrap", "@wraps", "@stage", "@item"];

/// The bytes after an `@` that decide whether it looks like a mark. The limit keeps the search linear.
const LOOKAHEAD: usize = 160;

/// A mark, or something that looks like one, in one line of a comment.
pub struct Sighting<'a> {
    /// The name of the mark that it resembles.
    pub name: &'static str,
    /// Its byte offset in the line.
    pub offset: usize,
    /// The text from its `@` up to the next sighting or the end of the line.
    pub text: &'a str,
}

/// The words of a mark. Commas separate them as spaces do.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_whitespace() || c == ',').filter(|word| !word.is_empty())
}

/// Whether `text` has only spaces and the characters that open a comment or a line of one.
pub fn is_margin(text: &str) -> bool {
    text.chars().all(|c| c.is_whitespace() || "/*!<".contains(c))
}

/// The mark that an `@` resembles, given the text of its line `before` and `after` it.
fn resembled(before: &str, after: &str) -> Option<&'static str> {
    let after = &after[..after.floor_char_boundary(LOOKAHEAD)];
    // A linked kernel has thousands of correct marks and of the linker's notes, which need no guessing.
    let word = after.split(' ').next();
    let exact = NAMES.into_iter().find(|mark| word == Some(&mark[1..]));
    if exact.is_some() || matches!(word, Some("at" | "inline" | "line")) {
        return exact;
    }
    // Skip spaces, quotes, brackets and invisible characters, but nothing that can start a guard such as `@!%p`.
    let is_spaced = after.starts_with(char::is_whitespace);
    let after =
        after.trim_start_matches(|c: char| !c.is_alphanumeric() && !"!%$_".contains(c) && !AT_SIGNS.contains(&c));
    let joins = |c: char| matches!(c, '-' | '_' | '\u{2010}'..='\u{2015}' | '\u{2212}');
    let end = after.find(|c: char| !c.is_alphanumeric() && !joins(c)).unwrap_or(after.len());
    let (mut name, rest) = (after[..end].replace(joins, "").to_lowercase(), &after[end..]);
    let is_domain = rest.strip_prefix('.').is_some_and(|rest| rest.starts_with(char::is_alphabetic));
    if is_domain && before.ends_with(char::is_alphanumeric) {
        return None;
    }
    let operands = Vec::from_iter(words(rest.trim_start_matches([':', '(', '.']).trim_end_matches([')', ';'])));
    if matches!(&*name, "no" | "not" | "never") {
        name += &operands.iter().find(|word| word.contains(char::is_alphabetic))?.to_lowercase();
    }
    let is_denial = name.starts_with('n') || name.contains("not") || name.starts_with("dont");
    // A semicolon suggests an instruction that is commented out, whose guard may have such a name.
    if is_denial && (name.contains("wrap") || name.contains("overflow")) && !rest.contains(';') {
        return Some("@no-wrap");
    }
    let found = NAMES.into_iter().find(|mark| {
        let distance = osa_distance(&name, &mark.replace(['@', '-'], ""));
        // A similar name, such as `@state` or `@iter`, counts only if what follows it suits the mark.
        let suits = || match (*mark, &operands[..]) {
            ("@range", [_, low, high, ..]) if bound(low).is_some() && bound(high).is_some() => true,
            ("@range", _) => distance == 1 && rest.matches(|c: char| c.is_ascii_digit()).count() > 1,
            ("@stage", [_, form, _, _, ..]) => matches!(*form, "u64" | "canonical" | "limbs" | "gauss"),
            ("@item", [_]) => name.starts_with("item") || name.len() == 4 && "item".chars().all(|c| name.contains(c)),
            ("@no-wrap", _) => distance == 1 && !rest.contains(';'),
            ("@wraps", _) => operands.is_empty() && distance == 1 || name == "wrap" && !rest.contains(';'),
            _ => false,
        };
        // In the middle of a sentence, `@ stage` is more likely to mean "at stage".
        let is_prose = || is_spaced && matches!(*mark, "@range" | "@stage" | "@item") && !is_margin(before);
        distance == 0 && !is_prose() || distance <= 2 && suits()
    });
    // Whatever its name, `@bound x 0 9` is meant as a range.
    let is_range = matches!(operands[..], [_, low, high] if bound(low).is_some() && bound(high).is_some());
    found.or((is_range && is_margin(before) && !is_spaced && name.len() > 2 && name != "param").then_some("@range"))
}

/// Everything in one line of a comment that looks like a mark, from left to right.
pub fn sightings(line: &str) -> Vec<Sighting<'_>> {
    let mut end = line.len();
    let mut found = Vec::from_iter(line.rmatch_indices(AT_SIGNS).filter_map(|(offset, sign)| {
        let before = &line[line.floor_char_boundary(offset.saturating_sub(LOOKAHEAD))..offset];
        let name = resembled(before, &line[offset + sign.len()..])?;
        Some(Sighting { name, offset, text: &line[offset..std::mem::replace(&mut end, offset)] })
    }));
    found.reverse();
    found
}
