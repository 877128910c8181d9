// Macros that write marks for `gptx diff` and the debugger. docs/primitives.md describes the marks.
//
// A mark is a comment in the PTX, so it does not change the machine code.
#pragma once

#include "primitives.cuh"

// A kernel with no meaningful stages, such as a data-only variant, defines MARKED as false before it includes this
// file.
#ifndef MARKED
#define MARKED true
#endif

#define MARK(...) \
    if constexpr (MARKED) asm volatile(__VA_ARGS__)
// Says that the stages that follow belong to transform or row number `item` of the batch.
#define MARK_ITEM(item) MARK("// @item %0" ::"r"(item))
// Each of these says that `v` is the thread's element `index` of the stage `name`.
#define STAGE_WORD(name, form, index, v) MARK("// @stage " name " " form " %0 %1" ::"r"(int(index)), "l"(v))
#define STAGE_LIMBS(name, index, v) MARK("// @stage " name " limbs %0 %1 %2 %3 %4" ::"r"(int(index)), LIMBS_IN(v))
#define STAGE_GAUSS(name, index, v) MARK("// @stage " name " gauss %0 %1 %2" ::"r"(int(index)), GAUSS_IN(v))
// Each of these marks a stage inside a loop. The stage is called "NAME-N", where N is the run-time value of `number`.
#define STAGE_NUMBERED_AS(name, form, number, index, v) \
    MARK("// @stage " name "-{%2} " form " %0 %1" ::"r"(int(index)), "l"(v), "r"(number))
#define STAGE_NUMBERED(name, number, index, v) STAGE_NUMBERED_AS(name, "canonical", number, index, v)
#define STAGE_NUMBERED_GAUSS(name, number, index, v) \
    MARK("// @stage " name "-{%3} gauss %0 %1 %2" ::"r"(int(index)), GAUSS_IN(v), "r"(number))
#define STAGE_NUMBERED_LIMBS(name, number, index, v) \
    MARK("// @stage " name "-{%5} limbs %0 %1 %2 %3 %4" ::"r"(int(index)), LIMBS_IN(v), "r"(number))
