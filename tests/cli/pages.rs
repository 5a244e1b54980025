//! What people read.

use crate::program::{FULL_SNAPSHOT, numawatch};

#[test]
fn every_page_prints_an_amount_in_the_unit_that_a_person_would_use() {
    for command in [&["scan"][..], &["top"], &["explain"], &["evict", "--reclaimed-share=0.05"]] {
        let page = numawatch(&[command, &["--from", FULL_SNAPSHOT]].concat()).text();

        let words = page.split(|c: char| !c.is_ascii_alphanumeric() && c != '.');
        let figures = words.filter_map(|word| word.trim_end_matches(['K', 'M', 'G', 'i', '.']).parse::<f64>().ok());
        assert!(figures.fold(0.0, f64::max) < 1024.0 && page.contains("Gi"), "{page}");
        assert!(!page.contains("reclaimed_memory"), "{page}");
    }
}
