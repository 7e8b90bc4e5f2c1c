//! The exchange's accounting, against a plain model.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::block::Writer;
use super::exchange::{Appended, Exchange, Limits};

fn deliver(exchange: &Exchange, delivered: &mut Vec<u64>, dropped: &mut u64) {
    exchange.deliver(|runs, total| {
        // SAFETY: the runs are this delivery's own.
        runs.iter().for_each(|&run| delivered.extend(unsafe { &*run }));
        *dropped = total;
    });
}

#[test]
fn one_writer_meets_the_watermark_exactly_in_every_round() {
    let exchange = Exchange::new(Limits { size: 64, watermark: 20, block: 16, is_lossless: true });
    let mut writer = Writer::default();
    for number in 1..=100 {
        let record = [number; 4];
        let is_due = !writer.try_append(&record)
            && exchange.append(&mut writer, &record, 0, true) == Appended::Done { is_due: true };
        assert_eq!(is_due, number % 5 == 0, "record {number}");
        deliver(&exchange, &mut Vec::new(), &mut 0);
    }
}

#[test]
fn a_writer_that_cannot_wait_uses_the_slack_and_then_counts_its_drops() {
    let exchange = Exchange::new(Limits { size: 4, watermark: 4, block: 4, is_lossless: true });
    let (mut writer, mut delivered, mut dropped) = (Writer::default(), Vec::new(), 0);
    for number in 0..10 {
        assert!(matches!(exchange.append(&mut writer, &[number], 3, false), Appended::Done { .. }));
    }
    deliver(&exchange, &mut delivered, &mut dropped);
    assert_eq!((delivered, dropped), ((0..7).collect(), 3));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(3), failure_persistence: None,
        ..Default::default() })]

    #[test]
    fn every_record_is_delivered_in_its_writers_order_or_counted(
        size in 0..40usize, watermark in 0..50usize, is_lossless: bool,
        steps in prop::collection::vec((0..3usize, 0..12u8), 0..300),
    ) {
        let exchange = Exchange::new(Limits { size, watermark, block: 7, is_lossless });
        let mut writers: [Writer; 3] = Default::default();
        let (mut appended, mut delivered, mut dropped) = (0, Vec::new(), 0);
        for (index, action) in steps {
            let (writer, record) = (&mut writers[index], [index as u64, appended]);
            match action {
                0 => deliver(&exchange, &mut delivered, &mut dropped),
                1 => _ = exchange.release(writer),
                _ => {
                    while !writer.try_append(&record)
                        && !exchange.try_discard()
                        && matches!(exchange.append(writer, &record, 0, true), Appended::Full(_))
                    {
                        deliver(&exchange, &mut delivered, &mut dropped);
                    }
                    appended += 1;
                }
            }
        }
        exchange.ask();
        deliver(&exchange, &mut delivered, &mut dropped);
        prop_assert_eq!(delivered.len() as u64 / 2 + dropped, appended);
        prop_assert!(!is_lossless || dropped == 0);
        for index in 0..3 {
            let own = delivered.chunks(2).filter(|record| record[0] == index).map(|record| record[1]);
            prop_assert!(own.is_sorted_by(|earlier, later| earlier < later));
        }
    }
}
