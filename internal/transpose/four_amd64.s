#include "textflag.h"

// Blocks of 4×4 words, in the SSE that every amd64 has.
TEXT ·fourInVectors(SB), NOSPLIT, $0-64
	MOVQ out+0(FP), DI
	MOVQ stride+8(FP), DX
	MOVQ a+16(FP), R8
	MOVQ b+24(FP), R9
	MOVQ c+32(FP), R10
	MOVQ d+40(FP), R11
	MOVQ n+48(FP), CX
	ANDQ $-4, CX
	MOVQ CX, ret+56(FP)
	JZ   done
	SHLQ $2, DX
	LEAQ (DX)(DX*2), BX
	XORQ AX, AX

block:
	MOVUPS   (R8)(AX*4), X0
	MOVUPS   (R9)(AX*4), X1
	MOVUPS   (R10)(AX*4), X2
	MOVUPS   (R11)(AX*4), X3
	MOVAPS   X0, X4
	MOVAPS   X2, X5
	UNPCKLPS X1, X0          // a0 b0 a1 b1
	UNPCKHPS X1, X4          // a2 b2 a3 b3
	UNPCKLPS X3, X2          // c0 d0 c1 d1
	UNPCKHPS X3, X5          // c2 d2 c3 d3
	MOVAPS   X0, X1
	MOVAPS   X4, X3
	UNPCKLPD X2, X0
	UNPCKHPD X2, X1
	UNPCKLPD X5, X4
	UNPCKHPD X5, X3
	MOVUPS   X0, (DI)
	MOVUPS   X1, (DI)(DX*1)
	MOVUPS   X4, (DI)(DX*2)
	MOVUPS   X3, (DI)(BX*1)
	LEAQ     (DI)(DX*4), DI
	ADDQ     $4, AX
	CMPQ     AX, CX
	JLT      block

done:
	RET
