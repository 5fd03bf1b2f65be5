"""Conversions of float16 for x86 processors without F16C.

There LLVM calls these routines, which belong to a C compiler's library and not to the process.
"""

from treadle._llvm.target import Target

_WIDENING = """
define hidden float @__extendhfsf2(half %x) {
  %short = bitcast half %x to i16
  %bits = sext i16 %short to i32
  %sign = and i32 %bits, u0x80000000
  %size = and i32 %bits, u0x7fff
  %shifted = shl i32 %size, 13
  ; Multiplying by 2**112 moves the exponent's bias, and makes a subnormal normal.
  %tiny = bitcast i32 %shifted to float
  %scaled = fmul float %tiny, 0x46F0000000000000
  %finite = bitcast float %scaled to i32
  %unbounded = or i32 %shifted, u0x7f800000
  %is_finite = icmp ult i32 %size, u0x7c00
  %magnitude = select i1 %is_finite, i32 %finite, i32 %unbounded
  %signed = or i32 %magnitude, %sign
  %result = bitcast i32 %signed to float
  ret float %result
}
"""

_NARROWING = """
define hidden half @__truncsfhf2(float %x) {
  %bits = bitcast float %x to i32
  %top = lshr i32 %bits, 16
  %sign = and i32 %top, u0x8000
  %size = and i32 %bits, u0x7fffffff
  ; Just under half a step, and the last bit that is kept, round to nearest even.
  %kept = lshr i32 %size, 13
  %odd = and i32 %kept, 1
  %nudge = add i32 %odd, u0xfff
  %rebiased = sub i32 %size, u0x38000000
  %nudged = add i32 %rebiased, %nudge
  %rounded = lshr i32 %nudged, 13
  %normal = call i32 @llvm.umin.i32(i32 %rounded, i32 u0x7c00)
  ; Beside 0.5, a float32 has the steps of a subnormal float16, so the addition does the rounding.
  %positive = bitcast i32 %size to float
  %sum = fadd float %positive, 0.5
  %steps = bitcast float %sum to i32
  %subnormal = sub i32 %steps, u0x3f000000
  %is_small = icmp ult i32 %size, u0x38800000
  %number = select i1 %is_small, i32 %subnormal, i32 %normal
  %is_nan = fcmp uno float %x, %x
  %magnitude = select i1 %is_nan, i32 u0x7e00, i32 %number
  %signed = or i32 %magnitude, %sign
  %short = trunc i32 %signed to i16
  %result = bitcast i16 %short to half
  ret half %result
}
"""


def with_conversions(text: str, target: Target) -> str:
    """An LLVM module's text, and the routines if it may need them."""
    may_call = target.triple.startswith("x86") and not target.has("f16c") and "half" in text
    return text + _WIDENING + _NARROWING if may_call else text
