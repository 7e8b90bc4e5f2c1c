//! A merge gives the same records however little memory it has.

mod common;

use hsatrace_tests::{Fields, Scratch};

#[test]
fn the_budget_changes_nothing() {
    let scratch = Scratch::new();
    for pid in [10, 20, 30] {
        common::write_process(scratch.path(), pid).exit();
    }
    let mut trace = common::open(scratch.path()).unwrap();
    let roomy = common::records(&trace);
    assert_eq!(roomy.len(), 3 * common::RECORDS);
    assert!(roomy.is_sorted_by_key(|record| record.int("start_ns")));
    for budget_bytes in [0, 3_000, 20_000, 50_000] {
        trace.budget_bytes = Some(budget_bytes);
        assert!(common::records(&trace) == roomy, "with {budget_bytes} bytes");
    }
}
