//! The forms in which ptxas accepts the instructions that the emulator has. `legal` checks instructions against them.
//!
//! A [`Form`] starts with the fixed part of a mnemonic. Its modifiers follow in any order, and are written here as
//! groups:
//!
//! ```text
//! ca|cg       exactly one of these         ?ca|cg      at most one of these
//! SCOPE       a group from GROUPS          *           any modifiers, which the decoder checks
//! ```
//!
//! An instruction that has no form here may have any modifiers, and all its operands have its type.

use Takes::{Address, Any, Constant, First, Integer, Last, Passed, Register, Within};

/// What one operand may be. The decoder checks its width.
#[derive(Clone, Copy)]
pub enum Takes {
    /// A value of the instruction's first type.
    First,
    /// A value of the instruction's last type.
    Last,
    /// An integer, whatever the instruction's type is.
    Integer,
    /// An integer register, or a constant from the first number to the second that is a multiple of the third.
    Within(i64, i64, i64),
    /// An integer register.
    Register,
    /// An integer constant.
    Constant,
    Address,
    /// A callee, or a list of results or arguments.
    Passed,
    /// Whatever the decoder accepts.
    Any,
}

/// The start of a mnemonic, its modifiers, and its operands. The last kind of operand applies to all further ones.
pub type Form = (&'static str, &'static str, &'static [Takes]);

pub const GROUPS: [(&str, &str); 15] = [
    ("SHARED", "shared|shared::cta|shared::cluster"),
    ("PARAM", "param|param::entry|param::func"),
    ("SCOPE", "cta|cluster|gpu|sys"),
    ("EVICT", "L1::evict_normal|L1::evict_unchanged|L1::evict_first|L1::evict_last|L1::no_allocate"),
    ("FETCH", "L2::64B|L2::128B|L2::256B"),
    ("HINT", "L2::cache_hint"),
    ("PRIORITY", "L2::evict_last|L2::evict_normal|L2::evict_first|L2::evict_unchanged"),
    ("BYTES", "mbarrier::complete_tx::bytes"),
    ("RANK", "1d|2d|3d|4d|5d"),
    ("REDUCE", "add|min|max|inc|dec|and|or|xor"),
    ("LOADING", "ca|cg|cs|lu|cv"),
    ("STORING", "wb|cg|cs|wt"),
    ("DATA", "b8|b16|b32|b64|b128|u8|u16|u32|u64|s8|s16|s32|s64|f32|f64"),
    ("WORD", "b16|b32|b64|u16|u32|u64|s16|s32|s64"),
    ("LOGIC", "and|or|xor"),
];

const VALUES: &[Takes] = &[Last];
const LOAD: &[Takes] = &[Last, Address];
const STORE: &[Takes] = &[Address, Last];
const ATOM: &[Takes] = &[Last, Address, Last];
const FIELD: Takes = Within(0, 255, 1);
const BARRIER: Takes = Within(0, 15, 1);
const THREADS: Takes = Within(0, i64::MAX, 32);
const AWAITED: &[Takes] = &[BARRIER, Within(32, i64::MAX, 32)];
const ARRIVE: &[Takes] = &[Integer, Address, Within(1, i64::MAX, 1)];
const SIZE: Takes = Within(0, (1 << 20) - 16, 16);
const BULK: &[Takes] = &[Address, Address, SIZE, Address, Integer];
const TENSOR: &[Takes] = &[Address, Address, Address, Integer];
const LINE: &[Takes] = &[Address, Within(128, 128, 1)];
const MBARRIER: &[Takes] = &[Address, Integer];
const PHASE: &[Takes] = &[Integer, Address, Integer];
const PARITY: &[Takes] = &[Integer, Address, Within(0, 1, 1), Integer];

pub const FORMS: &[Form] = &[
    ("mov", "?v2|v4 pred|WORD|b128|f32|f64", VALUES),
    ("mul.lo", "WORD", VALUES),
    ("mul.hi", "WORD", VALUES),
    ("mul.wide", "WORD", VALUES),
    ("mad.lo", "?cc WORD", VALUES),
    ("mad.hi", "?cc|sat WORD", VALUES),
    ("mad.wide", "WORD", VALUES),
    ("madc.lo", "*", VALUES),
    ("madc.hi", "*", VALUES),
    ("mul24.lo", "*", VALUES),
    ("mul24.hi", "*", VALUES),
    ("mad24.lo", "*", VALUES),
    ("mad24.hi", "*", VALUES),
    ("dp4a", "*", &[Integer]),
    ("dp2a.lo", "*", &[Last, Last, Integer]),
    ("dp2a.hi", "*", &[Last, Last, Integer]),
    ("vabsdiff2", "*", &[Register]),
    ("vabsdiff4", "*", &[Register]),
    ("shl", "*", &[Last, Last, Integer]),
    ("shr", "*", &[Last, Last, Integer]),
    ("shf.l", "*", &[Last, Last, Last, Integer]),
    ("shf.r", "*", &[Last, Last, Last, Integer]),
    ("lop3", "*", &[Last, Last, Last, Last, Constant]),
    ("bfe", "*", &[Last, Last, FIELD]),
    ("bfi", "*", &[Last, Last, Last, FIELD]),
    ("popc", "*", &[Integer, Last]),
    ("clz", "*", &[Integer, Last]),
    ("bmsk", "*", &[Integer]),
    ("szext", "*", &[Last, Last, Integer]),
    ("selp", "*", &[Last, Last, Last, Integer]),
    ("setp", "eq|ne|lt|le|gt|ge ?LOGIC WORD", &[Last, Last, Last, Integer]),
    ("setp", "lo|ls|hi|hs ?LOGIC u16|u32|u64", VALUES),
    ("set", "eq|ne|lt|le|gt|ge ?LOGIC u32|s32 WORD", &[First, Last, Last, Integer]),
    ("set", "lo|ls|hi|hs ?LOGIC u32|s32 u16|u32|u64", &[First, Last, Last, Integer]),
    ("slct", "*", &[First, First, First, Last]),
    ("cvt", "?sat DATA DATA", &[First, Last]),
    ("cvt.pack", "*", &[Integer, Integer, Integer, Last]),
    ("cvta", "global|SHARED|local|const|param|param::entry u64", VALUES),
    ("cvta.to", "global|SHARED|local|const|param|param::entry u64", VALUES),
    ("isspacep", "global|SHARED|local|const|param|param::entry", &[Integer]),
    ("ld", "?weak ?global ?LOADING|EVICT ?HINT ?FETCH ?v2|v4 DATA", LOAD),
    ("ld", "?weak SHARED|local|const|PARAM ?LOADING ?v2|v4 DATA", LOAD),
    ("ld", "global nc ?ca|cg|cs|EVICT ?HINT ?FETCH ?v2|v4 DATA", LOAD),
    ("ld", "volatile ?global ?FETCH ?v2|v4 DATA", LOAD),
    ("ld", "volatile SHARED ?v2|v4 DATA", LOAD),
    ("ld", "relaxed|acquire SCOPE ?global ?EVICT ?HINT ?FETCH ?v2|v4 DATA", LOAD),
    ("ld", "relaxed|acquire SCOPE SHARED ?v2|v4 DATA", LOAD),
    ("ldu", "?global ?v2|v4 DATA", LOAD),
    ("st", "?weak ?global ?STORING|EVICT ?HINT ?v2|v4 DATA", STORE),
    ("st", "?weak SHARED|local|param|param::func ?STORING ?v2|v4 DATA", STORE),
    ("st", "volatile ?global|SHARED ?v2|v4 DATA", STORE),
    ("st", "relaxed|release SCOPE ?global ?EVICT ?HINT ?v2|v4 DATA", STORE),
    ("st", "relaxed|release SCOPE SHARED ?v2|v4 DATA", STORE),
    ("atom", "?relaxed|acquire|release|acq_rel ?SCOPE ?global|SHARED ?HINT add u32|s32|u64", ATOM),
    ("atom", "?relaxed|acquire|release|acq_rel ?SCOPE ?global|SHARED ?HINT LOGIC|min|max|inc|dec|exch|cas DATA", ATOM),
    ("red", "?relaxed|release ?SCOPE ?global|SHARED ?HINT add u32|s32|u64", STORE),
    ("red", "?relaxed|release ?SCOPE ?global|SHARED ?HINT LOGIC|min|max|inc|dec DATA", STORE),
    ("prefetch", "?global|local L1|L2", &[Address]),
    ("prefetch", "?global L2::evict_last|L2::evict_normal", &[Address]),
    ("prefetch", "?const|param tensormap", &[Address]),
    ("prefetchu", "L1", &[Address]),
    ("cp.async", "ca shared|shared::cta global ?HINT ?FETCH", &[Address, Address, Integer]),
    ("cp.async", "cg shared|shared::cta global ?HINT ?FETCH", &[Address, Address, Within(16, 16, 1), Integer]),
    ("cp.async.commit_group", "", &[]),
    ("cp.async.wait_all", "", &[]),
    ("cp.async.wait_group", "", &[Integer]),
    ("cp.async.mbarrier.arrive", "?noinc ?shared|shared::cta b64", &[Address]),
    ("cp.async.bulk", "shared::cluster global BYTES ?multicast::cluster ?HINT", BULK),
    ("cp.async.bulk", "shared::cta global BYTES ?HINT", BULK),
    ("cp.async.bulk", "shared::cluster shared::cta BYTES", BULK),
    ("cp.async.bulk", "global shared::cta bulk_group ?HINT", BULK),
    ("cp.async.bulk.tensor", "RANK shared::cluster global ?tile BYTES ?multicast::cluster ?HINT", TENSOR),
    ("cp.async.bulk.tensor", "RANK shared::cta global ?tile BYTES ?HINT", TENSOR),
    ("cp.async.bulk.tensor", "RANK global shared::cta ?tile bulk_group ?HINT", TENSOR),
    ("cp.async.bulk.prefetch", "L2 global ?HINT", &[Address, SIZE]),
    ("cp.async.bulk.prefetch.tensor", "RANK L2 global ?tile ?HINT", TENSOR),
    ("cp.async.bulk.commit_group", "", &[]),
    ("cp.async.bulk.wait_group", "?read", &[Integer]),
    ("cp.reduce.async.bulk", "shared::cluster shared::cta BYTES REDUCE b32|u32|s32", BULK),
    ("cp.reduce.async.bulk", "shared::cluster shared::cta BYTES add u64", BULK),
    ("cp.reduce.async.bulk", "global shared::cta bulk_group ?HINT LOGIC b32|b64", BULK),
    ("cp.reduce.async.bulk", "global shared::cta bulk_group ?HINT add|inc|dec u32|s32|u64", BULK),
    ("cp.reduce.async.bulk", "global shared::cta bulk_group ?HINT min|max u32|s32|u64|s64", BULK),
    ("cp.reduce.async.bulk.tensor", "RANK global shared::cta REDUCE ?tile bulk_group ?HINT", TENSOR),
    ("st.async", "?weak ?shared::cluster BYTES ?v2|v4 b32|b64|u32|u64|s32|s64|f32|f64", &[Address, Last, Address]),
    ("red.async", "relaxed cluster ?shared::cluster BYTES REDUCE b32|u32|s32|u64", &[Address, Last, Address]),
    ("mapa", "?shared::cluster u32|u64", &[Last, Last, Integer]),
    ("getctarank", "?shared::cluster u32|u64", &[Integer, Last]),
    ("barrier.cluster.arrive", "?release|relaxed ?aligned", &[]),
    ("barrier.cluster.wait", "?acquire ?aligned", &[]),
    ("mma", "*", &[Any]),
    ("ldmatrix", "sync aligned m8n8 x1|x2|x4 ?trans ?shared|shared::cta b16", &[Any, Address]),
    ("stmatrix", "sync aligned m8n8 x1|x2|x4 ?trans ?shared|shared::cta b16", &[Address, Any]),
    ("movmatrix", "sync aligned m8n8 trans b16", &[Any]),
    ("createpolicy.fractional", "PRIORITY ?L2::evict_first|L2::evict_unchanged b64", &[Any]),
    ("createpolicy.range", "?global PRIORITY ?L2::evict_first|L2::evict_unchanged b64", &[Any, Address, Integer]),
    ("createpolicy.cvt", "L2 b64", &[Any]),
    ("applypriority", "?global L2::evict_normal", LINE),
    ("discard", "?global L2", LINE),
    ("setmaxnreg", "inc|dec sync aligned u32", &[Within(24, 256, 8)]),
    ("mbarrier.pending_count", "b64", &[Any]),
    ("mbarrier.complete_tx", "?SHARED b64", MBARRIER),
    ("mbarrier.complete_tx", "relaxed cta|cluster ?SHARED b64", MBARRIER),
    ("mbarrier.arrive_drop", "?expect_tx|noComplete ?SHARED b64", PHASE),
    ("mbarrier.arrive_drop", "?expect_tx|noComplete release|relaxed cta|cluster ?SHARED b64", PHASE),
    ("mbarrier.arrive.noComplete", "?release ?cta ?shared|shared::cta b64", ARRIVE),
    ("mbarrier.init", "?shared|shared::cta b64", MBARRIER),
    ("mbarrier.inval", "?shared|shared::cta b64", MBARRIER),
    ("mbarrier.expect_tx", "?SHARED b64", MBARRIER),
    ("mbarrier.expect_tx", "relaxed cta|cluster ?SHARED b64", MBARRIER),
    ("mbarrier.arrive", "?SHARED b64", ARRIVE),
    ("mbarrier.arrive", "release|relaxed cta|cluster ?SHARED b64", ARRIVE),
    ("mbarrier.arrive.expect_tx", "?SHARED b64", PHASE),
    ("mbarrier.arrive.expect_tx", "release|relaxed cta|cluster ?SHARED b64", PHASE),
    ("mbarrier.test_wait", "?shared|shared::cta b64", PHASE),
    ("mbarrier.test_wait", "acquire|relaxed cta|cluster ?shared|shared::cta b64", PHASE),
    ("mbarrier.test_wait.parity", "?shared|shared::cta b64", PARITY),
    ("mbarrier.test_wait.parity", "acquire|relaxed cta|cluster ?shared|shared::cta b64", PARITY),
    ("mbarrier.try_wait", "?shared|shared::cta b64", PHASE),
    ("mbarrier.try_wait", "acquire|relaxed cta|cluster ?shared|shared::cta b64", PHASE),
    ("mbarrier.try_wait.parity", "?shared|shared::cta b64", PARITY),
    ("mbarrier.try_wait.parity", "acquire|relaxed cta|cluster ?shared|shared::cta b64", PARITY),
    ("bar", "sync", &[BARRIER, THREADS]),
    ("bar.arrive", "", AWAITED),
    ("bar.red", "popc|and|or u32|pred", &[Integer, BARRIER, THREADS]),
    ("bar.warp", "sync", &[Integer]),
    ("barrier", "sync ?aligned", &[BARRIER, THREADS]),
    ("barrier.arrive", "?aligned", AWAITED),
    ("barrier.red", "popc|and|or ?aligned u32|pred", &[Integer, BARRIER, THREADS]),
    ("shfl", "*", &[Last, Last, Last, Last, Integer]),
    ("vote", "*", &[Last, Integer]),
    ("match", "*", &[Integer, Last, Integer]),
    ("redux", "*", &[Integer]),
    ("fence", "?sc|acq_rel|acquire|release SCOPE", &[]),
    ("fence.proxy", "async ?global|shared::cta|shared::cluster", &[]),
    ("fence.proxy", "alias", &[]),
    ("fence.proxy", "tensormap::generic acquire|release SCOPE", LINE),
    ("fence.mbarrier_init", "release cluster", &[]),
    ("membar.proxy", "alias", &[]),
    ("membar", "cta|gl|sys", &[]),
    ("elect", "*", &[Integer]),
    ("call", "*", &[Passed]),
];

/// What is not in every version of PTX: an instruction's name or "" for any, modifiers of which it has one or "" for
/// any, the lowest `.target sm_NN`, and the lowest `.version`.
pub const FEATURES: &[(&str, &str, u32, (u32, u32))] = &[
    ("", "weak|sc", 0, (6, 0)),
    ("", "weak|relaxed|acquire|release|acq_rel", 70, (6, 0)),
    ("", "cluster|shared::cluster", 90, (7, 8)),
    ("", "param::entry|param::func", 0, (8, 3)),
    ("", "b128", 70, (8, 3)),
    ("", "EVICT", 70, (7, 4)),
    ("", "FETCH", 75, (7, 4)),
    ("", "L2::256B|L2::evict_last|L2::evict_normal", 80, (7, 4)),
    ("", "relu|u16x2|s16x2", 90, (8, 0)),
    ("", "HINT", 80, (7, 4)),
    ("", "tensormap|mbarrier_init|BYTES", 90, (8, 0)),
    ("", "tensormap::generic", 90, (8, 3)),
    ("applypriority", "", 80, (7, 4)),
    ("createpolicy", "", 80, (7, 4)),
    ("discard", "", 80, (7, 4)),
    ("getctarank", "", 90, (7, 8)),
    ("ldmatrix", "", 75, (6, 5)),
    ("mapa", "", 90, (7, 8)),
    ("movmatrix", "", 75, (7, 8)),
    ("red", "async", 90, (8, 1)),
    ("setmaxnreg", "", 90, (8, 0)),
    ("st", "async", 90, (8, 1)),
    ("stmatrix", "", 90, (7, 8)),
    ("activemask", "", 0, (6, 2)),
    ("atom", "SCOPE", 60, (5, 0)),
    ("atom", "b16", 70, (6, 3)),
    ("atom", "b128", 90, (8, 3)),
    ("bar", "cta", 0, (7, 8)),
    ("bar", "warp", 0, (6, 0)),
    ("barrier", "", 0, (6, 0)),
    ("barrier", "cta", 0, (7, 8)),
    ("bmsk", "", 70, (7, 6)),
    ("cp", "", 80, (7, 0)),
    ("cp", "bulk", 90, (8, 0)),
    ("cvt", "pack", 72, (6, 5)),
    ("cvt", "u2|s2|u4|s4", 75, (6, 5)),
    ("cvta", "PARAM", 70, (7, 7)),
    ("dp2a", "", 61, (5, 0)),
    ("dp4a", "", 61, (5, 0)),
    ("elect", "", 90, (8, 0)),
    ("fence", "", 70, (6, 0)),
    ("fence", "async", 90, (8, 0)),
    ("fns", "", 0, (6, 0)),
    ("griddepcontrol", "", 90, (7, 8)),
    ("isspacep", "PARAM", 70, (7, 7)),
    ("match", "", 70, (6, 0)),
    ("mbarrier", "", 80, (7, 0)),
    ("mbarrier", "parity", 80, (7, 1)),
    ("mbarrier", "try_wait", 90, (7, 8)),
    ("mbarrier", "cta|cluster", 80, (8, 0)),
    ("mbarrier", "expect_tx|complete_tx|shared::cluster", 90, (8, 0)),
    ("nanosleep", "", 70, (6, 2)),
    ("red", "SCOPE", 60, (5, 0)),
    ("redux", "", 80, (7, 0)),
    ("shfl", "", 0, (6, 0)),
    ("szext", "", 70, (7, 6)),
    ("vote", "", 0, (6, 0)),
];
