/* opaque_outer(callback) calls opaque_inner, which calls the callback. Their frames are sized through a
   register and filled with junk, so that neither prologue analysis nor a frame pointer gets through them. */
#ifdef __x86_64__
	.macro opaque name, size, call:vararg
	.globl \name
	.type \name, @function
\name:	.cfi_startproc
	push %rbp
	.cfi_adjust_cfa_offset 8
	.cfi_offset %rbp, -16
	mov $\size, %ecx
	sub %rcx, %rsp
	.cfi_adjust_cfa_offset \size
	mov %rdi, %rdx
	mov %rsp, %rdi
	mov $0x41, %al
	rep stosb
	mov (%rsp), %rbp
	mov %rdx, %rdi
	\call
	hlt
	.cfi_endproc
	.size \name, . - \name
	.endm

	opaque opaque_inner, 80, call *%rdi
	opaque opaque_outer, 1008, call opaque_inner@PLT
#else
	.arch armv8.3-a
	.macro opaque name, size, call:vararg
	.globl \name
	.type \name, %function
\name:	.cfi_startproc
	paciasp
	.cfi_negate_ra_state
	stp x29, x30, [sp, #-16]!
	.cfi_adjust_cfa_offset 16
	.cfi_offset x29, -16
	.cfi_offset x30, -8
	adr x9, 1f
	ldr w9, [x9]
	sub sp, sp, x9
	.cfi_adjust_cfa_offset \size
	mov x29, #0x4141
	stp x29, x29, [sp]
	\call
	brk #0
1:	.word \size
	.cfi_endproc
	.size \name, . - \name
	.endm

	opaque opaque_inner, 80, blr x0
	opaque opaque_outer, 1008, bl opaque_inner
#endif
	.section .note.GNU-stack, "", %progbits
