//! Builds `stand-in/` into one library that answers to the name of each CUDA library that the binary needs.

use std::collections::BTreeMap;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::home::BINARY;

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cuda/stand-in");
const KERNELS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/engine/backend/candle/kernels");
const LIBRARY: &str = "libstand-in.so";
const OPTIONS: &str = "-std=c++17 -O2 -fPIC -fvisibility=hidden -mavx2 -mfma -mf16c -fno-strict-aliasing \
    -fcf-protection=none -fsanitize=alignment -fsanitize-undefined-trap-on-error";

/// For `LD_LIBRARY_PATH`.
pub static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    let imports = Imports::of_binary();
    let mut hasher = DefaultHasher::new();
    (&imports, OPTIONS).hash(&mut hasher);
    for file in [SOURCES, KERNELS].into_iter().flat_map(files) {
        fs::read(file).unwrap().hash(&mut hasher);
    }
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("cuda-stand-in-{:016x}", hasher.finish()));
    if !folder.exists() {
        let unfinished = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        build(&imports, unfinished.path());
        // Another run may have got there first.
        assert!(fs::rename(&unfinished, &folder).is_ok() || folder.exists());
    }
    folder
});

/// What the binary wants of CUDA, which depends on the toolkit that built it.
#[derive(Hash)]
struct Imports {
    libraries: Vec<String>,
    /// By their version, which is empty for the driver's.
    symbols: BTreeMap<String, Vec<String>>,
}

impl Imports {
    fn of_binary() -> Self {
        let needed = output(Command::new("objdump").args(["-p", BINARY]));
        let libraries = needed.lines().filter_map(|line| line.trim().strip_prefix("NEEDED")).map(str::trim);
        let libraries = libraries.filter(|name| name.starts_with("libcu") || name.starts_with("libnv"));
        let mut symbols = BTreeMap::<_, Vec<_>>::new();
        for symbol in output(Command::new("nm").args(["-D", "--undefined-only", BINARY])).split_whitespace() {
            let (name, version) = symbol.split_once('@').unwrap_or((symbol, ""));
            if ["cu", "__cuda", "nvrtc"].iter().any(|start| name.starts_with(start)) {
                symbols.entry(version.to_owned()).or_default().push(name.to_owned());
            }
        }
        Self { libraries: libraries.map(str::to_owned).collect(), symbols }
    }

    /// Much is linked that is never called. These definitions give way to the real ones.
    fn fallbacks(&self) -> String {
        let define =
            |name| format!("EXPORT __attribute__((weak)) void {name}() {{ die(\"{name} is not modelled\"); }}\n");
        format!("#include \"machine.h\"\n{}", self.symbols.values().flatten().map(define).collect::<String>())
    }

    fn version_script(&self) -> String {
        let versioned = self.symbols.iter().filter(|(version, _)| !version.is_empty());
        versioned.map(|(version, names)| format!("{version} {{ {}; }};\n", names.join("; "))).collect()
    }
}

fn build(imports: &Imports, folder: &Path) {
    fs::write(folder.join("fallbacks.cpp"), imports.fallbacks()).unwrap();
    fs::write(folder.join("versions"), imports.version_script()).unwrap();
    let compile = |source: PathBuf| {
        let object = folder.join(source.file_name().unwrap()).with_extension("o");
        let mut command = Command::new("c++");
        command.args(OPTIONS.split_whitespace()).args(["-I", SOURCES, "-I", KERNELS, "-c"]);
        output(command.arg(source).arg("-o").arg(&object));
        object
    };
    let sources = files(SOURCES).into_iter().filter(|file| file.extension().is_some_and(|ending| ending == "cpp"));
    let objects: Vec<_> = std::thread::scope(|scope| {
        let sources = sources.chain([folder.join("fallbacks.cpp")]);
        let compilers: Vec<_> = sources.map(|source| scope.spawn(move || compile(source))).collect();
        compilers.into_iter().map(|compiler| compiler.join().unwrap()).collect()
    });
    let link = ["-shared", "-Wl,--version-script=versions", "-ldl", "-o", LIBRARY];
    output(Command::new("c++").args(objects).args(link).current_dir(folder));
    // The loader sees that these are one file, and loads it once.
    for name in &imports.libraries {
        std::os::unix::fs::symlink(LIBRARY, folder.join(name)).unwrap();
    }
}

fn files(folder: &str) -> Vec<PathBuf> {
    let mut files: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    files
}

fn output(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
