#include "textflag.h"

// A kernel may change every register but SP and BP, so the loop's state stays in the frame.
// func enter(code *byte, calls *uint64, bytes int, bases *unsafe.Pointer)
TEXT ·enter(SB), 0, $16-32
	MOVQ calls+8(FP), DI
	MOVQ bytes+16(FP), AX
	ADDQ DI, AX
	MOVQ AX, end-16(SP)

call:
	MOVQ    (DI), AX
	MOVBQZX AX, CX
	ADDQ    DI, CX
	MOVQ    CX, next-8(SP)
	SHRQ    $8, AX
	ADDQ    code+0(FP), AX
	ADDQ    $8, DI
	MOVQ    bases+24(FP), SI
	CALL    AX
	MOVQ    next-8(SP), DI
	CMPQ    DI, end-16(SP)
	JB      call
	RET
