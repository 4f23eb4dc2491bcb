use std::ops::{Deref, DerefMut};

use zeroize::Zeroize;

/// A value that is wiped when dropped, and has neither `Clone` nor `Debug`.
///
/// It is boxed, so that moving it out of a list or a closure leaves no copy behind.
pub struct Secret<T: Zeroize>(Box<T>);

impl<T: Zeroize> Secret<T> {
    pub fn new(value: T) -> Self {
        Self(Box::new(value))
    }
}

impl<T: Zeroize + Clone + Default> Secret<Box<[T]>> {
    /// A buffer that never grows, so that no copy of it is left behind.
    pub fn zeroed(len: usize) -> Self {
        Self::new(vec![T::default(); len].into())
    }
}

impl<T: Zeroize> Deref for Secret<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Zeroize> DerefMut for Secret<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

impl<T: Zeroize> Drop for Secret<T> {
    fn drop(&mut self) {
        T::zeroize(&mut self.0);
    }
}
