/*
 * Replaces a function at link time, so that the product needs no hook. The target is linked with
 * --wrap=FUNCTION, and calls from other files then reach the stand-in.
 */
#pragma once

/* Each declares `name` with the type of `function`. */
#define STAND_IN(function, name) __typeof__(function)(name) __asm__("__wrap_" #function)
#define ORIGINAL(function, name) __typeof__(function)(name) __asm__("__real_" #function)
