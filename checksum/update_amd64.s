//go:build !purego

#include "textflag.h"

#define TOTAL    Y0
#define EARLIER  Y1
#define WEIGHTED Y2
#define ZERO     Y3
#define ONES     Y4

// func sumBlocks(p []byte, weights *[128]int8) (total, earlier uint64, weighted int32)
TEXT ·sumBlocks(SB), NOSPLIT, $0-52
	MOVQ     p_base+0(FP), SI
	MOVQ     p_len+8(FP), DI
	ADDQ     SI, DI
	MOVQ     weights+24(FP), AX
	VMOVDQU  (AX), Y5
	VMOVDQU  32(AX), Y6
	VMOVDQU  64(AX), Y7
	VMOVDQU  96(AX), Y8
	VPXOR    TOTAL, TOTAL, TOTAL
	VPXOR    EARLIER, EARLIER, EARLIER
	VPXOR    WEIGHTED, WEIGHTED, WEIGHTED
	VPXOR    ZERO, ZERO, ZERO
	VPCMPEQW ONES, ONES, ONES
	VPSRLW   $15, ONES, ONES

	PCALIGN $32

block:
	VMOVDQU (SI), Y9
	VMOVDQU 32(SI), Y10
	VMOVDQU 64(SI), Y11
	VMOVDQU 96(SI), Y12
	VPADDQ  TOTAL, EARLIER, EARLIER

	// The outer quarters: one has positive weights, the other negative.
	VPMADDUBSW Y5, Y9, Y13
	VPMADDUBSW Y8, Y12, Y14
	VPADDW     Y13, Y14, Y13
	VPMADDWD   ONES, Y13, Y13
	VPADDD     Y13, WEIGHTED, WEIGHTED

	// The inner quarters, likewise.
	VPMADDUBSW Y6, Y10, Y13
	VPMADDUBSW Y7, Y11, Y14
	VPADDW     Y13, Y14, Y13
	VPMADDWD   ONES, Y13, Y13
	VPADDD     Y13, WEIGHTED, WEIGHTED

	// The distance from zero of eight bytes is their sum.
	VPSADBW ZERO, Y9, Y9
	VPSADBW ZERO, Y10, Y10
	VPSADBW ZERO, Y11, Y11
	VPSADBW ZERO, Y12, Y12
	VPADDQ  Y9, Y10, Y9
	VPADDQ  Y11, Y12, Y11
	VPADDQ  Y9, Y11, Y9
	VPADDQ  Y9, TOTAL, TOTAL

	ADDQ $128, SI
	CMPQ SI, DI
	JB   block

	// Fold the lanes of each accumulator into one.
	VEXTRACTI128 $1, TOTAL, X9
	VPADDQ       X9, X0, X0
	VPSRLDQ      $8, X0, X9
	VPADDQ       X9, X0, X0
	VMOVQ        X0, total+32(FP)

	VEXTRACTI128 $1, EARLIER, X9
	VPADDQ       X9, X1, X1
	VPSRLDQ      $8, X1, X9
	VPADDQ       X9, X1, X1
	VMOVQ        X1, earlier+40(FP)

	VEXTRACTI128 $1, WEIGHTED, X9
	VPADDD       X9, X2, X2
	VPHADDD      X2, X2, X2
	VPHADDD      X2, X2, X2
	VMOVD        X2, AX
	MOVL         AX, weighted+48(FP)

	VZEROUPPER
	RET
