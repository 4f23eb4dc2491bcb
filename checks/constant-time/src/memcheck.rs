//! Memcheck tracks "undefined" bits through all arithmetic, and reports any branch or address that
//! depends on one. So a secret is marked undefined, and what is published is marked defined.

use std::convert::Infallible;

use rand::rngs::StdRng;
use rand::{Rng, TryCryptoRng, TryRng};

/// From Valgrind's `memcheck.h`.
const MAKE_MEM_UNDEFINED: usize = 0x4d43_0001;
const MAKE_MEM_DEFINED: usize = 0x4d43_0002;

pub fn classify(bytes: &mut [u8]) {
    request(MAKE_MEM_UNDEFINED, bytes);
}

pub fn declassify(bytes: &mut [u8]) {
    request(MAKE_MEM_DEFINED, bytes);
}

#[cfg(target_arch = "x86_64")]
fn request(code: usize, bytes: &mut [u8]) {
    let arguments = [code, bytes.as_mut_ptr() as usize, bytes.len(), 0, 0, 0];
    // SAFETY: the rotations add up to 128 bits and the exchange is with itself, so on a real CPU
    // this does nothing. Valgrind takes it as a request, and reads only `arguments`.
    unsafe {
        std::arch::asm!(
            "rol rdi, 3", "rol rdi, 13", "rol rdi, 61", "rol rdi, 51", "xchg rbx, rbx",
            in("rax") arguments.as_ptr(),
            inout("rdx") 0usize => _,
        );
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn request(_: usize, _: &mut [u8]) {
    panic!("this check runs on x86-64 only");
}

/// Everything that it gives is a secret.
pub struct SecretRng(pub StdRng);

impl TryRng for SecretRng {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        self.try_next_u64().map(|word| word as u32)
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        let mut bytes = [0; 8];
        self.try_fill_bytes(&mut bytes).map(|()| u64::from_le_bytes(bytes))
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        self.0.fill_bytes(bytes);
        classify(bytes);
        Ok(())
    }
}

impl TryCryptoRng for SecretRng {}
