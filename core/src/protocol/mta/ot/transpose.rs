use super::WIDTH;

/// Transposes a 128×128 bit matrix in place: bit j of word i trades with bit i of word j.
///
/// It swaps ever smaller off-diagonal squares (Eklundh, 1972), in constant time.
pub(super) fn transpose(matrix: &mut [u128; WIDTH]) {
    swap_squares::<64>(matrix);
    swap_squares::<32>(matrix);
    swap_squares::<16>(matrix);
    swap_squares::<8>(matrix);
    swap_squares::<4>(matrix);
    swap_squares::<2>(matrix);
    swap_squares::<1>(matrix);
}

fn swap_squares<const SIDE: usize>(matrix: &mut [u128; WIDTH]) {
    // The low SIDE bits of every 2·SIDE.
    let mask = u128::MAX / ((1 << SIDE) + 1);
    for band in matrix.chunks_exact_mut(2 * SIDE) {
        let (upper, lower) = band.split_at_mut(SIDE);
        for (a, b) in upper.iter_mut().zip(lower) {
            let difference = ((*a >> SIDE) ^ *b) & mask;
            *a ^= difference << SIDE;
            *b ^= difference;
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn every_bit_trades_with_its_mirror() {
        let original: [u128; WIDTH] = StdRng::seed_from_u64(1).random();
        let mut transposed = original;
        transpose(&mut transposed);
        for (i, j) in (0..WIDTH).flat_map(|i| (0..WIDTH).map(move |j| (i, j))) {
            assert_eq!((original[i] >> j) & 1, (transposed[j] >> i) & 1);
        }
    }
}
