//! Each checker over its seeds, which include the inputs that once broke it.

use std::path::Path;

#[test]
fn every_seed_keeps_its_properties() {
    for (name, check) in lanyard_fuzz::TARGETS {
        for seed in Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds").join(name).read_dir().unwrap() {
            let path = seed.unwrap().path();
            let input = std::fs::read(&path).unwrap();
            assert!(std::panic::catch_unwind(|| check(&input)).is_ok(), "{}", path.display());
        }
    }
}
