"""Bodies for `double f(float x, double y, int n, unsigned long long bits)`, with no undefined
behaviour for the arguments in `arguments`. A C++ compiler says what they mean."""

import numpy as np

SNIPPETS = {
    "promotions": """
        uint8_t small = n; short wide = small * 300; small += 200; bool flag = n & 6;
        return (n + 1u) / 3 + (n < 1u) + small + wide + flag + ~small + (signed char)n + -1u;
    """,
    "literals": "return 010 + 0x1p-2 + 0b101 + 'a' + 1'000 + x * 1e-1f + 0x80000000 / 2 - -1;",
    "widths": "return (n >> 1 & 0xf | 1ull << 40) ^ ~n ^ (bits >> 37) ^ (long)n % 7 * 3L;",
    "roundings": "float a = x * x + x; a += y; a /= 3; n *= 0.75; return a * y + n + int(x);",
    "comparisons": "return (n < 3 || x > (1)) + 2 * (n < bits) + 4 * (x < y && y > -1) + !n;",
    "parentheses": """
        typedef int T; using U = float; y += x * (n) - y * (n) + 3 * (x) + (T) -x * 2;
        return (n) - 1 + (n) * (x) + (T)(x) + U(n) / 3 + ((n) & 5) + ((n) && y);
    """,
    "steps": "int a = n++; int b = --n; a <<= n > 0 && a > 0; x++; return (a, b += 2), a * b + x;",
    "short circuits": """
        int k = 0; bool a = n > 0 && k++ == 0; bool b = n % 3 == 0 || (k++, 7 / (n % 3) > 3);
        return a + 2 * b + 4 * k;
    """,
    "ternaries": """
        double a = (n > 0 ? n : 1u) + (true ? 1 : x) / 2; a += n % 2 ? n++ : x > 0 ? y : 3;
        return a + n;
    """,
    "scopes": "int k = 1; { int k = n; { k++; float n = x; y += n + k; } } return k + y + n;",
    "loops": """
        double sum = 0;
        for (int i = 0, j = 9; i < j; ++i, j--) {
            if (i == n % 4) continue;
            int k = 0;
            do { if (++k == 2) continue; sum += k * x; } while (k < i);
            while (true) { if (k-- <= 1) break; if (sum > 40) return -sum; sum += y; }
            if (sum < -30) break;
        }
        return sum;
    """,
    "counted loops": """
        long sum = 0; int i = 0;
        for (i = n % 5; i < 11; i += 3) sum += i;
        for (int j = n % 9; j >= -2; --j) { if (j == 1) continue; sum = sum * 2 + j; }
        for (int j = 0; j <= n % 7; j++) { if (j == 5) break; sum += j * i; }
        for (int j = 0, m = 6; j < m; j++) m -= n & 1, sum++;
        for (int j = 0; j < 9; j++) { sum += j; j += n & 2; }
        for (int j = n; j < 4; j++) { sum += j; break; }
        return sum + i;
    """,
    "endless": "for (;;) { n = n / 2; if (n > -2 && n < 2) return n + y; y += 1; }",
    "switches": """
        int sum = 0;
        for (int i = 0; i < 3; i++) {
            switch ((n + i) & 7) {
                case 0: sum += 1;
                case 1: sum += 10; break;
                default: sum += 100; if (x > 0) break;
                case 2: { sum += 1000; continue; }
                case 3: switch (i) { case 1: return -sum; case 2: break; } sum += 5; break;
                case 4: for (int k = 0; k < 5; k++) { if (k == i) break; sum += 7; }
            }
            sum *= 2;
        }
        return sum;
    """,
    "local arrays": """
        const int size = 3; float m[2][size] = {{x, 2}, {3, 4, 5}}; int table[] = {4, 1, 7, n};
        for (int i = 0; i < sizeof(table) / sizeof table[0]; i++) m[i & 1][i % size] += table[i];
        const float* row = m[n & 1];
        return row[0] + *(row + 2) + m[1][1] + sizeof(m) + sizeof(double);
    """,
    "pointers": """
        int a[5] = {}; int* p = a; int k = 0; int* q = &k; int& r = n;
        while (p != &a[5]) { *p++ = r++; *q += 2; }
        p -= 2; const int* s = n > 0 ? a + 1 : p;
        return p[-1] + (p - a) * k + n + *s;
    """,
    "reinterpretation": """
        uint32_t i = reinterpret_cast<uint32_t&>(x); float back; i ^= 0x80000001u;
        memcpy(&back, &i, sizeof(back)); ((uint32_t*)&y)[0] = 0;
        unsigned char bytes[24] = {}; memcpy(bytes, &bits, 8); memcpy(bytes + 8, bytes, n & 7);
        return back + y + *(int*)&x + bytes[n & 15] + *reinterpret_cast<uint16_t*>(bytes + 2);
    """,
    "unions": """
        union { float f; uint32_t u; } a = {x}; a.u += 3;
        union Halves { double whole; int half[2]; }; Halves b; b.whole = y; b.half[0] = n;
        return a.f + b.whole + b.half[1];
    """,
    "lambdas": """
        int calls = 0;
        auto count = [&](unsigned mask) {
            calls++; for (int k = 0;; k++) if (!(mask >>= 1)) return k;
        };
        const auto swap = [](float& a, float& b) { float t = a; a = b; b = t; };
        auto earlier = [=](int k) -> double { if (k) return x; return 1; };
        float z = 2; int sum = 0;
        for (int i = 0; i < (n & 3); i++) { sum += count(bits >> 40 + i); swap(x, z); }
        return sum + calls * 100 + x - earlier(n & 4);
    """,
    "bits": """
        return __builtin_ctzll(bits | 1ull << 50) + 64 * __builtin_clzll(bits >> 9 | 1)
            + 4096 * __builtin_popcount(n) + 1e6 * __builtin_ffsll(n) + 1e8 * __builtin_clz(n | 1)
            + 1e10 * __builtin_parityll(bits);
    """,
    "exact math": """
        return sqrtf(fabsf(x)) + floor(y) + fmin(x, y) + fmodf(x, 0.3f) + std::round(x) + abs(n)
            + copysign(n, x) + ::ldexp(y, n % 9) + __builtin_nextafterf(x, -INFINITY)
            + fmaf(x, x, y) + fdim(x, 1.0) + std::signbit(x) + std::sqrt(x * x + 1)
            + nextafter(y, 0.0);
    """,
    "subnormals": "return ldexp(y, -1060 - n % 20) + ldexp(nextafter(0.0, y), 2 - (n & 1));",
    "macros": """
        #include <float.h>
        #define SQUARE(a) ((a) * \\
                           (a))
        #define LESS -1
        #define SMALL 1e-6f
        #if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
            asm volatile("never compiled" ::: "memory");
        #elif LESS < 0  /* A comment
                           of two lines. */
            #pragma unroll
            return SQUARE(x + 1) -LESS + M_PI * SMALL + FLT_EPSILON;  // Another.
        #else
            #error unreachable
        #endif
    """,
}


def arguments(count=200):
    random = np.random.default_rng(0)
    return [
        random.normal(0, 4, count).astype(np.float32),
        random.normal(0, 4, count),
        random.integers(-300, 300, count, np.int32),
        random.integers(0, 2**64, count, np.uint64),
    ]
