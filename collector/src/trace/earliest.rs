//! A queue that gives its least item first, and is quickest when the item that replaces it is the least again.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

pub struct Earliest<T> {
    /// None only if the queue is empty.
    least: Option<T>,
    others: BinaryHeap<Reverse<T>>,
}

impl<T: Ord> Default for Earliest<T> {
    fn default() -> Self {
        Self { least: None, others: BinaryHeap::new() }
    }
}

impl<T: Copy + Ord> Earliest<T> {
    #[inline(always)]
    pub fn peek(&self) -> Option<T> {
        self.least
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        usize::from(self.least.is_some()) + self.others.len()
    }

    /// In no order.
    pub fn iter(&self) -> impl Iterator<Item = T> {
        self.least.into_iter().chain(self.others.iter().map(|other| other.0))
    }

    #[inline(always)]
    pub fn push(&mut self, item: T) {
        match &mut self.least {
            None => self.least = Some(item),
            Some(least) => self.others.push(Reverse(if item < *least { std::mem::replace(least, item) } else { item })),
        }
    }

    #[inline(always)]
    pub fn pop(&mut self) {
        self.least = self.others.pop().map(|other| other.0);
    }

    /// Pops the least item and pushes `item`.
    #[inline(always)]
    pub fn replace(&mut self, item: T) {
        self.least = Some(match self.others.peek_mut() {
            Some(mut next) if next.0 < item => std::mem::replace(&mut next.0, item),
            _ => item,
        });
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn it_behaves_as_a_sorted_list(steps in prop::collection::vec((0..4, 0..20), 0..60)) {
            let (mut queue, mut list) = (Earliest::default(), Vec::new());
            for (step, item) in steps {
                match step {
                    0 => queue.pop(),
                    1 => queue.replace(item),
                    _ => queue.push(item),
                }
                list.drain(..list.len().min((step < 2).into()));
                list.extend((step > 0).then_some(item));
                list.sort();
                prop_assert_eq!((queue.peek(), queue.len()), (list.first().copied(), list.len()));
                prop_assert_eq!(queue.iter().sum::<i32>(), list.iter().sum::<i32>());
            }
        }
    }
}
