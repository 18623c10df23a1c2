#pragma once

/*
 * The first call in each main(). Starts libsodium, makes sure that descriptors 0 to 2 are open, and
 * has a failed write return an error where it would raise a signal.
 */
void program_init(void);
