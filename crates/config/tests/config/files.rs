use lanyard_config::RealDisk;
use lanyard_policy::Disk;

use crate::setup::Setup;

#[test]
fn paths_resolve_as_the_kernel_would_even_where_nothing_exists_yet() {
    let setup = Setup::new();
    setup
        .write("~/deep/file", "")
        .link("out", setup.path("~/deep"))
        .link("dangling", "../home/new/file")
        .link("loop", "loop");
    for (spelt, resolved) in [
        ("out/file", "~/deep/file"),
        ("out/new/./a", "~/deep/new/a"),
        ("out/../a", "~/a"),
        ("absent/../out/a", "~/deep/a"),
        ("dangling", "~/new/file"),
        ("out/file/below", "~/deep/file/below"),
        ("loop/a", "loop/a"),
    ] {
        assert_eq!(RealDisk.resolve(&setup.path(spelt)), setup.path(resolved), "{spelt}");
    }
}
