//! Adds the names of options to the library's messages, which name none because a program that calls it has none.

/// Words of a message, and what a command says in their place.
const HINTS: &[(&str, &str)] = &[
    ("a higher step limit allows more", "--step-limit allows more"),
    ("which needs a cooperative launch", "which needs a cooperative launch (--cooperative)"),
    ("a GPU can run this kernel", "`--backend cuda` can run this kernel"),
    ("A GPU could", "`--backend cuda` could"),
    ("a step of its own", "a step of a job"),
    ("link the module that defines it", "add the module that defines it with `--link FILE`"),
    ("link that module too", "add that module with `--link FILE`"),
    ("those of the linked PTX", "those of `gptx kernels --dump`"),
    ("the entry must name a kernel", "--entry must name a kernel"),
    ("the sanitizer can find where", "try `gptx run --check`"),
    ("the reference's input must be a buffer", "--from must be a buffer"),
    ("a reference needs an `in`", "--reference needs an `in`"),
];

pub fn with_options(message: &str) -> String {
    HINTS.iter().fold(message.to_owned(), |text, (words, hint)| text.replace(words, hint))
}
