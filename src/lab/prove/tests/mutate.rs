//! Seeded edits of PTX text.

use super::Rng;
use rand::RngExt;
use rand::seq::IndexedRandom;

/// Pairs of opcode parts, of which an edit changes one into the other.
const SWAPS: [[&str; 2]; 9] = [
    ["add.", "sub."],
    ["addc.", "add."],
    ["subc.", "sub."],
    ["addc.", "subc."],
    [".cc.", "."],
    [".s32", ".u32"],
    [".lo.", ".hi."],
    ["and.", "or."],
    ["shf.r.", "shf.l."],
];

/// The text without its comments, and so without its marks. Only its values can then show a fault.
pub fn without_marks(text: &str) -> String {
    text.lines().map(|line| line.split("//").next().unwrap().to_owned() + "\n").collect()
}

/// A line that is one integer instruction: its opcode, its operands and the rest of the line.
fn instruction(line: &str) -> Option<(&str, Vec<&str>, &str)> {
    let (code, rest) = line.trim().split_once(';')?;
    let (opcode, operands) = code.split_once(char::is_whitespace)?;
    let names = ["add", "addc", "sub", "subc", "neg", "mul", "mad", "madc", "and", "not", "shl", "shr", "shf", "prmt"];
    names.contains(&opcode.split('.').next()?).then(|| (opcode, operands.split(',').map(str::trim).collect(), rest))
}

/// Replaces one random instruction that `edit` accepts. It gets the instruction's opcode and operands, and the previous
/// instruction's operands.
fn edit_one(
    text: &str,
    rng: &mut Rng,
    mut edit: impl FnMut(&str, Vec<&str>, &[&str], &mut Rng) -> Option<String>,
) -> String {
    let lines = Vec::from_iter(text.lines());
    let instructions = Vec::from_iter(lines.iter().enumerate().filter_map(|(at, line)| Some((at, instruction(line)?))));
    loop {
        let index = rng.random_range(0..instructions.len());
        let ((at, (opcode, operands, rest)), (_, (_, earlier, _))) =
            (&instructions[index], &instructions[index.saturating_sub(1)]);
        if let Some(new) = edit(opcode, operands.clone(), earlier, rng) {
            return [&lines[..*at], &[&*new.replace('~', rest)], &lines[at + 1..]].concat().join("\n");
        }
    }
}

/// Deletes one instruction, or changes its opcode, a constant or a register.
pub fn one_edit(text: &str, rng: &mut Rng) -> String {
    edit_one(text, rng, |opcode, operands, earlier, rng| {
        let mut operands = Vec::from_iter(operands.into_iter().map(str::to_owned));
        let before = format!("{opcode} {}", operands.join(", "));
        let (mut opcode, at) = (opcode.to_owned(), rng.random_range(1..operands.len()));
        match rng.random_range(0..9) {
            0 => return Some(String::new()),
            1..4 => {
                let (pair, side) = (SWAPS.choose(rng)?, rng.random_range(0..2));
                opcode = opcode.replacen(pair[side], pair[1 - side], 1);
            }
            4..7 => {
                let value = operands[at]
                    .strip_prefix("0x")
                    .map_or(operands[at].parse().ok(), |hex| i128::from_str_radix(hex, 16).ok())?;
                operands[at] = [value + 1, value - 1, value ^ 1 << rng.random_range(0..24)].choose(rng)?.to_string();
            }
            7 => operands.swap(1, at),
            _ => operands[at] = (*earlier.choose(rng)?).to_owned(),
        }
        Some(format!("{opcode} {}", operands.join(", "))).filter(|after| *after != before).map(|after| after + ";~")
    })
}

/// Makes one 32-bit instruction wrong by 1, but only if its first operand is the word that `magic` gives for its name.
pub fn needle(text: &str, rng: &mut Rng, mut magic: impl FnMut(&str, &mut Rng) -> Option<u32>) -> String {
    edit_one(text, rng, |opcode, operands, _, rng| {
        let is_word = opcode.ends_with("32") && !opcode.contains("wide") && !operands[1].starts_with(['-', '0', '1']);
        let (result, magic) = (operands[0], magic(operands[1], rng).filter(|_| is_word)?);
        let line = format!("{opcode} {};~", operands.join(", "));
        Some(format!(
            "{{ .reg .pred rare;\nsetp.eq.b32 rare, {}, {magic};\n{line}\n@rare xor.b32 {result}, {result}, 1; }}",
            operands[1]
        ))
    })
}
