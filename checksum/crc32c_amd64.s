//go:build !purego

#include "textflag.h"

// FOLD carries a register forward onto the bytes at an offset.
#define FOLD(offset, Z) \
	VPCLMULQDQ $0x00, Z4, Z, Z5; \
	VPCLMULQDQ $0x11, Z4, Z, Z;  \
	VPTERNLOGD $0x96, offset(SI), Z5, Z

// func fold(r uint32, p []byte, factors *[2]uint64) uint32
TEXT ·fold(SB), NOSPLIT, $256-44
	MOVL            r+0(FP), AX
	MOVQ            p_base+8(FP), SI
	MOVQ            p_len+16(FP), DI
	ADDQ            SI, DI
	MOVQ            factors+32(FP), BX
	VBROADCASTI32X4 (BX), Z4
	VMOVD           AX, X0
	VPXORD          (SI), Z0, Z0
	VMOVDQU64       64(SI), Z1
	VMOVDQU64       128(SI), Z2
	VMOVDQU64       192(SI), Z3
	ADDQ            $256, SI

	PCALIGN $32

next:
	FOLD(0, Z0)
	FOLD(64, Z1)
	FOLD(128, Z2)
	FOLD(192, Z3)
	ADDQ $256, SI
	CMPQ SI, DI
	JB   next

	// These 256 bytes have the remainder of the whole.
	VMOVDQU64 Z0, (SP)
	VMOVDQU64 Z1, 64(SP)
	VMOVDQU64 Z2, 128(SP)
	VMOVDQU64 Z3, 192(SP)
	VZEROUPPER
	XORL      AX, AX
	XORL      CX, CX

word:
	CRC32Q (SP)(CX*8), AX
	INCL   CX
	CMPL   CX, $32
	JB     word

	MOVL AX, ret+40(FP)
	RET
