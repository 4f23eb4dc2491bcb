//! AWS-LC's constant-time modular exponentiation, which its Rust wrapper does not export.
//!
//! This is all the unsafe code that twinsign ships. AWS-LC wipes whatever it frees.

use std::ptr::{self, NonNull};

use aws_lc_sys as ffi;

/// The widest modulus that AWS-LC takes.
const MAX_BYTES: usize = 8192;

/// Sets `result` to `base` ^ `exponent` mod `modulus`. All are little-endian.
///
/// The time depends only on the lengths of the slices, and on the bit length of the modulus.
///
/// # Panics
///
/// If the modulus is even, the base is not below it, `result` is too short, or memory runs out.
pub fn mod_exp(result: &mut [u8], base: &[u8], exponent: &[u8], modulus: &[u8]) {
    assert!(modulus.len() <= MAX_BYTES);
    let [power, base, exponent, modulus] = [&[], base, exponent, modulus].map(Number::new);
    // SAFETY: the numbers are live and distinct, `scratch` is checked before use and freed once,
    // and a null Montgomery context has AWS-LC make its own.
    let succeeded = unsafe {
        let scratch = ffi::BN_CTX_new();
        let succeeded = !scratch.is_null()
            && ffi::BN_mod_exp_mont_consttime(
                power.0.as_ptr(),
                base.0.as_ptr(),
                exponent.0.as_ptr(),
                modulus.0.as_ptr(),
                scratch,
                ptr::null(),
            ) == 1;
        ffi::BN_CTX_free(scratch);
        succeeded
    };
    assert!(succeeded, "AWS-LC refused an exponentiation");
    // SAFETY: it writes at most `result.len()` bytes.
    let fits = unsafe { ffi::BN_bn2le_padded(result.as_mut_ptr(), result.len(), power.0.as_ptr()) };
    assert_eq!(fits, 1, "the result does not fit");
}

struct Number(NonNull<ffi::BIGNUM>);

impl Number {
    /// AWS-LC keeps leading zeros, so the width says nothing of the value.
    fn new(bytes: &[u8]) -> Self {
        // SAFETY: it reads `bytes.len()` bytes, and null asks for a new number.
        let number = unsafe { ffi::BN_le2bn(bytes.as_ptr(), bytes.len(), ptr::null_mut()) };
        Self(NonNull::new(number).expect("out of memory"))
    }
}

impl Drop for Number {
    fn drop(&mut self) {
        // SAFETY: we own it, and nothing uses it after this.
        unsafe { ffi::BN_clear_free(self.0.as_ptr()) }
    }
}

#[cfg(test)]
mod tests {
    use super::mod_exp;

    #[test]
    fn agrees_with_repeated_multiplication() {
        for modulus in [3u32, 255, 65_537, u32::MAX] {
            for base in [0, 1, 2, modulus - 1] {
                let mut expected = 1;
                for exponent in 0..70u8 {
                    let mut result = [0xff; 8];
                    mod_exp(&mut result, &base.to_le_bytes(), &[exponent], &modulus.to_le_bytes());
                    assert_eq!(u64::from_le_bytes(result), expected);
                    expected = expected * u64::from(base) % u64::from(modulus);
                }
            }
        }
    }

    #[test]
    #[should_panic = "refused"]
    fn an_even_modulus_gives_no_result() {
        mod_exp(&mut [0], &[1], &[1], &[4]);
    }
}
