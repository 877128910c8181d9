//! Reads the types of variables, and the names of a kernel's parameters, from the text of CUDA C.
//!
//! `nvcc -lineinfo` records neither. This is no C++ parser: it understands plain declarations of built-in types, such
//! as `__shared__ float tile[32][33];`. It gives no answer for anything else, nor if two declarations of a name differ.

use super::variables::Shape;
use crate::ptx::ast::Type;
use logos::Logos;

#[derive(Logos)]
#[logos(skip r"\s+")]
#[logos(skip(r"//[^\n]*|#(\\\r?\n|[^\n])*", allow_greedy = true))]
#[logos(skip r"/\*([^*]|\*+[^*/])*\*+/")]
enum Token {
    #[regex(r"[A-Za-z0-9_]+")]
    Word,
}

const SPACES: [&str; 4] = ["__shared__", "__constant__", "__device__", "__managed__"];
const QUALIFIERS: [&str; 10] = [
    "static",
    "extern",
    "const",
    "constexpr",
    "volatile",
    "__restrict__",
    "__restrict",
    "__grid_constant__",
    "std",
    ":",
];

/// A declared name, and its shape if that is known.
pub type Declared = (String, Option<Shape>);

/// The type that the words of a declaration name, such as `unsigned long long`.
fn scalar(words: &[&str]) -> Option<Type> {
    let has = |word| words.contains(&word);
    let name = match words {
        ["float"] => "f32".to_owned(),
        ["double"] => "f64".to_owned(),
        ["bool"] => "u8".to_owned(),
        ["size_t"] => "u64".to_owned(),
        [word @ ("u8" | "u16" | "u32" | "u64")] => (*word).to_owned(),
        [word @ ("i8" | "i16" | "i32" | "i64" | "s32" | "s64")] => word.replace('i', "s"),
        [word] if let Some(sized) = word.strip_suffix("_t") => sized.replace("uint", "u").replace("int", "s"),
        [_, ..] if words.iter().all(|word| ["unsigned", "signed", "char", "short", "int", "long"].contains(word)) => {
            let bits = [("char", 8), ("short", 16), ("long", 64)].into_iter().find(|(word, _)| has(word));
            format!("{}{}", if has("unsigned") { 'u' } else { 's' }, bits.map_or(32, |(_, bits)| bits))
        }
        _ => return None,
    };
    Type::named(&name).filter(|ty| ty.bits <= 64)
}

/// Splits a list at the commas that are outside all brackets. The list ends at a bracket that closes none.
fn split<'a>(tokens: &'a [&'a str]) -> Vec<&'a [&'a str]> {
    let (mut pieces, mut start, mut depth) = (Vec::new(), 0, 0);
    for (index, &token) in tokens.iter().chain(&[")"]).enumerate() {
        depth += i32::from(matches!(token, "(" | "[" | "<")) - i32::from(matches!(token, ")" | "]" | ">"));
        if depth < 0 || (depth == 0 && token == ",") {
            pieces.push(&tokens[start..index]);
            start = index + 1;
        }
        if depth < 0 {
            break;
        }
    }
    pieces
}

/// Reads `TYPE *NAME[LENGTH]...`, and returns the words of the type too. If it has none, the type is `inherited`.
fn declarator<'a>(tokens: &[&'a str], inherited: &[&'a str]) -> Option<(Declared, Vec<&'a str>)> {
    let tokens = tokens.split(|&token| token == "=").next()?;
    let (head, brackets) = tokens.split_at(tokens.iter().position(|&token| token == "[").unwrap_or(tokens.len()));
    let (name, head) =
        head.split_last().filter(|(name, _)| name.starts_with(|c: char| c.is_alphabetic() || c == '_'))?;
    let mut words = Vec::from_iter(head.iter().copied().filter(|&word| word != "*" && !SPACES.contains(&word)));
    if words.is_empty() {
        words = inherited.to_vec();
    }
    let length = |group: &[&str]| if let ["[", length, "]"] = group { length.parse().unwrap_or(0) } else { 0 };
    let mut dimensions = Vec::from_iter(brackets.split_inclusive(|&token| token == "]").map(length));
    // An array whose rows have a length that is not a plain number is taken as flat.
    if dimensions.iter().skip(1).any(|&length| length == 0) {
        dimensions = vec![0];
    }
    let element = scalar(&words);
    let shape = match (head.iter().filter(|&&word| word == "*").count(), &dimensions[..]) {
        (0, _) => element.map(|element| Shape::new(element, dimensions)),
        (1, []) => element.and_then(|element| Shape::new(element, dimensions).pointer()),
        _ => None,
    };
    (!words.is_empty()).then(|| (((*name).to_owned(), shape), words))
}

/// The first item, if all the others equal it.
fn agreed<T: PartialEq>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|first| items.all(|other| other == *first))
}

/// The last part of a name, without template arguments: `kernel` for `ns::kernel<8>`.
fn bare(name: &str) -> &str {
    name.split('<').next().and_then(|name| name.rsplit("::").next()).unwrap_or(name)
}

/// The statements that declare a kernel or a variable in a state space, as tokens, without qualifiers and alignments.
pub struct Declarations<'a>(Vec<Vec<&'a str>>);

impl<'a> Declarations<'a> {
    pub fn new(texts: impl Iterator<Item = &'a str>) -> Self {
        let mut statements = Vec::new();
        for text in texts {
            // Whatever is not a word, a space or a comment is a sign.
            let mut tokens = Vec::from_iter(Token::lexer(text).spanned().filter_map(|(_, span)| text.get(span)));
            tokens.retain(|token| !QUALIFIERS.contains(token));
            let is_wanted = |tokens: &&[&str]| tokens.iter().any(|it| SPACES.contains(it) || *it == "__global__");
            for statement in tokens.split(|&token| matches!(token, ";" | "{" | "}")).filter(is_wanted) {
                let mut statement = statement.to_vec();
                if let Some(start) = statement.iter().position(|&token| matches!(token, "__align__" | "alignas"))
                    && let Some(length) = statement[start..].iter().position(|&token| token == ")")
                {
                    statement.drain(start..=start + length);
                }
                statements.push(statement);
            }
        }
        Self(statements)
    }

    /// The shape of the `__shared__`, `__constant__` or `__device__` variable `name`.
    pub fn variable(&self, name: &str) -> Option<Shape> {
        let mut shapes = Vec::new();
        for statement in self.0.iter().filter(|statement| statement.contains(&bare(name))) {
            let mut words = Vec::new();
            for piece in split(statement) {
                let Some(((declared, shape), ty)) = declarator(piece, &words) else { break };
                shapes.extend((declared == bare(name)).then_some(shape));
                words = ty;
            }
        }
        agreed(shapes.into_iter())?
    }

    /// The parameters of the `__global__` function `name` that has `count` of them.
    pub fn parameters(&self, name: &str, count: usize) -> Option<Vec<Declared>> {
        let kernels = self.0.iter().filter(|statement| statement.contains(&"__global__"));
        let lists = kernels.filter_map(|statement| {
            let list = split(&statement[statement.windows(2).position(|pair| pair == [bare(name), "("])? + 2..]);
            let declared = list.iter().map(|parameter| Some(declarator(parameter, &[])?.0));
            declared.collect::<Option<Vec<_>>>().filter(|declared| declared.len() == count)
        });
        agreed(lists)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "
        #define N 4 /* __shared__ double flat[4]; */
        // __shared__ double flat[4];
        __constant__ static const std::uint64_t table[2 * N] = {1, 2};
        __device__ unsigned long long *next, count = 0;
        __device__ int helper(double* flat) { return 0; }
        template <int K, class T>
        __global__ void __launch_bounds__(64) k(const float* __restrict__ in, Pair<T, T> pair) {
            __shared__ float flat[N], tile[32][33], ragged[N][N + 1];
            extern __shared__ __align__(16) unsigned char bytes[];
            __shared__ T generic[4];
            __shared__ int twice[4];
        }
        __global__ void other(int) { __shared__ float twice[4]; }";

    #[test]
    fn plain_declarations_give_types_and_others_give_none() {
        let declarations = Declarations::new([TEXT].into_iter());
        let shape = |ty, dimensions: &[u64]| Shape::new(Type::named(ty).unwrap(), dimensions.to_vec());
        for (name, expected) in [
            ("ns::table", Some(shape("u64", &[0]))),
            ("next", shape("u64", &[]).pointer()),
            ("count", Some(shape("u64", &[]))),
            ("flat", Some(shape("f32", &[0]))),
            ("tile", Some(shape("f32", &[32, 33]))),
            ("bytes", Some(shape("u8", &[0]))),
            ("ragged", Some(shape("f32", &[0]))),
            ("generic", None),
            ("twice", None),
        ] {
            assert_eq!(declarations.variable(name), expected, "{name}");
        }
        let expected = vec![("in".to_owned(), shape("f32", &[]).pointer()), ("pair".to_owned(), None)];
        assert_eq!(declarations.parameters("k<3, int>", 2), Some(expected));
        assert_eq!(declarations.parameters("k", 3), None);
        assert_eq!(declarations.parameters("other", 1), None);
    }
}
