//! The forms in which ptxas accepts the instructions that compute with floats, in the notation of `grammar`.

use super::grammar::Form;
use super::grammar::Takes::{self, First, Integer, Last};

const VALUES: &[Takes] = &[Last];
const SETP: &[Takes] = &[Last, Last, Last, Integer];
const SET: &[Takes] = &[First, Last, Last, Integer];

pub const FLOAT_FORMS: &[Form] = &[
    ("add", "?ROUND ?ftz ?sat f32", VALUES),
    ("add", "?ROUND f64", VALUES),
    ("sub", "?ROUND ?ftz ?sat f32", VALUES),
    ("sub", "?ROUND f64", VALUES),
    ("mul", "?ROUND ?ftz ?sat f32", VALUES),
    ("mul", "?ROUND f64", VALUES),
    ("fma", "ROUND ?ftz ?sat f32", VALUES),
    ("fma", "ROUND f64", VALUES),
    ("mad", "ROUND ?ftz ?sat f32", VALUES),
    ("mad", "ROUND f64", VALUES),
    ("div", "ROUND|approx|full ?ftz f32", VALUES),
    ("div", "ROUND f64", VALUES),
    ("rcp", "ROUND|approx ?ftz f32", VALUES),
    ("rcp", "ROUND ?ftz f64", VALUES),
    ("rcp", "approx ftz f64", VALUES),
    ("sqrt", "ROUND|approx ?ftz f32", VALUES),
    ("sqrt", "ROUND f64", VALUES),
    ("rsqrt", "approx ?ftz f32|f64", VALUES),
    ("sin", "approx ?ftz f32", VALUES),
    ("cos", "approx ?ftz f32", VALUES),
    ("lg2", "approx ?ftz f32", VALUES),
    ("ex2", "approx ?ftz f32", VALUES),
    ("tanh", "approx f32", VALUES),
    ("abs", "?ftz f32", VALUES),
    ("abs", "f64", VALUES),
    ("neg", "?ftz f32", VALUES),
    ("neg", "f64", VALUES),
    ("min", "?ftz ?NaN xorsign abs f32", VALUES),
    ("min", "?ftz ?NaN ?abs f32", VALUES),
    ("min", "f64", VALUES),
    ("max", "?ftz ?NaN xorsign abs f32", VALUES),
    ("max", "?ftz ?NaN ?abs f32", VALUES),
    ("max", "f64", VALUES),
    ("copysign", "f32|f64", VALUES),
    ("testp", "finite|infinite|number|notanumber|normal|subnormal f32|f64", VALUES),
    ("selp", "f32|f64", SETP),
    ("setp", "RELATION ?LOGIC ?ftz f32", SETP),
    ("setp", "RELATION ?LOGIC f64", SETP),
    ("set", "RELATION ?LOGIC ?ftz u32|s32|f32 f32", SET),
    ("set", "RELATION ?LOGIC u32|s32|f32 f64", SET),
    ("set", "eq|ne|lt|le|gt|ge ?LOGIC f32 WORD", SET),
    ("set", "lo|ls|hi|hs ?LOGIC f32 u16|u32|u64", SET),
    ("slct", "?ftz WORD|f32|f64 f32", &[First, First, First, Last]),
    ("slct", "f32|f64 s32", &[First, First, First, Last]),
    ("cvt", "?ROUND|rni|rzi|rmi|rpi ?ftz ?sat f32 NUMBER", &[First, Last]),
    ("cvt", "?ROUND|rni|rzi|rmi|rpi ?sat f64 NUMBER", &[First, Last]),
];

/// Whether the instruction called `name` can compute with floats.
pub fn has_forms(name: &str) -> bool {
    FLOAT_FORMS.iter().any(|form| form.0 == name)
}
