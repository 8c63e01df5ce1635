#include "textflag.h"

// A kernel changes only R0 to R17 and the vector registers.
// func enter(code *byte, calls *uint64, bytes int, bases *unsafe.Pointer)
TEXT ·enter(SB), 0, $16-32
	MOVD code+0(FP), R21
	MOVD calls+8(FP), R22
	MOVD bytes+16(FP), R23
	MOVD bases+24(FP), R20
	ADD  R22, R23

call:
	MOVD (R22), R0
	ADD  $8, R22, R19
	ADD  R0.UXTB, R22
	ADD  R0>>8, R21, R0
	CALL (R0)
	CMP  R23, R22
	BLO  call
	RET
