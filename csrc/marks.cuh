// Marks are comments in the PTX: they leave the machine code as it is.
#pragma once

#include "primitives.cuh"

// A kernel whose stages mean nothing defines this first.
#ifndef MARKED
#define MARKED true
#endif

#define MARK(...) \
    if constexpr (MARKED) asm volatile(__VA_ARGS__)
#define MARK_ITEM(item) MARK("// @item %0" ::"r"(item))
#define STAGE_WORD(name, form, index, v) MARK("// @stage " name " " form " %0 %1" ::"r"(int(index)), "l"(v))
#define STAGE_LIMBS(name, index, v) MARK("// @stage " name " limbs %0 %1 %2 %3 %4" ::"r"(int(index)), LIMBS_IN(v))
#define STAGE_GAUSS(name, index, v) MARK("// @stage " name " gauss %0 %1 %2" ::"r"(int(index)), GAUSS_IN(v))
// A value of the stage "NAME-N", where N is `number`.
#define STAGE_NUMBERED_AS(name, form, number, index, v) \
    MARK("// @stage " name "-{%2} " form " %0 %1" ::"r"(int(index)), "l"(v), "r"(number))
#define STAGE_NUMBERED(name, number, index, v) STAGE_NUMBERED_AS(name, "canonical", number, index, v)
#define STAGE_NUMBERED_LIMBS(name, number, index, v) \
    MARK("// @stage " name "-{%5} limbs %0 %1 %2 %3 %4" ::"r"(int(index)), LIMBS_IN(v), "r"(number))
