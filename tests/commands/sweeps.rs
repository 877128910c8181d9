//! `gptx compare` with many variants.
