//! Tests of job files, and of the options that do what a host program does. The kernels are in tests/kernels/host.ptx.

mod mistakes;
mod tools;

use crate::common::*;
use assert_cmd::Command;
use std::fs;

/// A folder with host.ptx, x.bin (the words 1 to 8) and c.bin (10, 20, 30 and 40).
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.write("host.ptx", include_str!("../../kernels/host.ptx"));
        folder.write_words("x.bin", &[1, 2, 3, 4, 5, 6, 7, 8]);
        folder.write_words("c.bin", &[10, 20, 30, 40]);
        folder
    }

    /// A folder that also has job.toml, whose first line names host.ptx and whose other lines are `rest`.
    pub fn with_job(rest: &str) -> Self {
        let folder = Self::new();
        folder.write("job.toml", format!("modules = [\"host.ptx\"]\n{rest}"));
        folder
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), contents).unwrap();
    }

    fn write_words(&self, name: &str, words: &[u64]) {
        self.write(name, bytemuck::cast_slice(words));
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join(name)).unwrap()
    }

    pub fn words(&self, name: &str) -> Vec<u64> {
        self.read(name).as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect()
    }

    fn has(&self, name: &str) -> bool {
        self.0.path().join(name).exists()
    }

    pub fn gptx(&self, arguments: &str) -> Command {
        let mut command = gptx(arguments);
        command.current_dir(&self.0);
        command
    }

    /// Runs a command that must succeed, and returns its standard error.
    #[track_caller]
    fn said(&self, arguments: &str) -> String {
        String::from_utf8(self.gptx(arguments).assert().success().get_output().stderr.clone()).unwrap()
    }
}

/// A `[[launch]]` of one block. It takes five lines, with `args` last.
pub fn launch(entry: &str, threads: u32, args: &str) -> String {
    format!("[[launch]]\nentry = \"{entry}\"\ngrid = [1]\nblock = [{threads}]\nargs = [{args}]\n")
}

/// Runs `check` with the options for the emulator, plain and checked, and as an ignored test with those for a GPU.
macro_rules! on_both_back_ends {
    ($check:ident, $on_emulator:ident, $on_gpu:ident) => {
        #[test]
        fn $on_emulator() {
            $check("--backend emu");
            $check("--check --strict");
        }

        #[test]
        #[ignore = "needs a GPU"]
        fn $on_gpu() {
            $check("--backend cuda");
        }
    };
}

fn check_shared_variables(options: &str) {
    let launches = [
        launch("make_squares", 4, ""),
        launch("count", 3, ""),
        launch("read_squares", 4, r#""buf:out""#),
        launch("follow_pointer", 3, r#""buf:out+32""#),
        launch("add_constants", 4, r#""buf:out""#),
        launch("count", 4, ""),
    ];
    let folder = Folder::with_job(&format!(
        r#"buffers.out = {{ bytes = 56, to = "y.bin" }}
        symbols = {{ constants = "file:c.bin", tickets = "u32:100" }}
        save = {{ counter = "counter.bin", tickets = "tickets.bin" }}
        {}"#,
        launches.concat()
    ));
    assert!(!folder.said(&format!("run job.toml {options}")).contains("warning"));
    assert_eq!(folder.words("y.bin"), [10, 21, 34, 49, 1, 4, 9]);
    assert_eq!([folder.read("counter.bin"), folder.read("tickets.bin")], [[12, 0, 0, 0], [107, 0, 0, 0]]);
    folder.said(&format!("run job.toml --symbol constants=[u64:1,1,1,1] {options}"));
    assert_eq!(folder.words("y.bin"), [1, 2, 5, 10, 1, 4, 9]);
}

on_both_back_ends!(check_shared_variables, launches_share_their_variables, launches_share_their_variables_on_a_gpu);

fn check_structures(options: &str) {
    let folder = Folder::with_job(&format!(
        r#"[buffers]
        rows = {{ value = ["buf:c", "buf:x+0x20"] }}
        x = {{ from = "x.bin" }}
        c = {{ from = "c.bin", const = true }}
        y = {{ bytes = "32", to = "y.bin" }}
        [symbols]
        view = ["buf:c+8", "u32:2"]
        {}"#,
        launch("gather", 4, r#"["u8:1", "buf:rows", ["buf:y", "u32:100"], "u16:1"]"#)
    ));
    folder.said(&format!("run job.toml {options}"));
    let expected = [5, 6, 7, 8].map(|x| (x + 100 + 40) << 1);
    assert_eq!(folder.words("y.bin"), expected);

    let launch = format!("run host.ptx --grid 1 --block 4 {options} --entry");
    folder.said(&format!("{launch} reverse --arg inout:x.bin:z.bin --arg buf:1+32"));
    assert_eq!(folder.words("z.bin"), [8, 7, 6, 5, 5, 6, 7, 8]);
    folder.said(&format!("{launch} add_constants --arg inout:x.bin:z.bin --symbol constants=c.bin"));
    assert_eq!(folder.words("z.bin")[..5], [11, 22, 33, 44, 5]);

    let structure = "--arg [u8:1,[f32:1.5,-2],[[u16:7,8],u8:9],f64:0.5,zeros:160] --arg out:z.bin:192";
    folder.said(&format!("run host.ptx --entry dump --grid 1 --block 24 {structure} {options}"));
    let [first, second] = [1.5f32, -2.0].map(|float| u64::from(float.to_bits()));
    assert_eq!(folder.words("z.bin")[..5], [1 | first << 32, second | 7 << 32 | 8 << 48, 9, 0.5f64.to_bits(), 0]);
}

on_both_back_ends!(check_structures, structures_and_tables_hold_pointers, structures_and_tables_hold_pointers_on_a_gpu);

/// A job that saves one tensor map from a structure that is passed by value, from a buffer, and from a variable.
pub fn tensor_map_job() -> Folder {
    let folder = Folder::with_job(&format!(
        r#"[buffers]
        data = {{ bytes = "4K" }}
        passed = {{ bytes = 192, to = "passed.bin" }}
        stored = {{ value = "map:tiles", to = "stored.bin" }}
        [tensor_maps]
        tiles = {{ buffer = "buf:data+256", type = "U64", sizes = [16, 8], box = [4, 2], swizzle = 32 }}
        [symbols]
        unused = ["map:tiles", "zeros:640"]
        [save]
        unused = "symbol.bin"
        {}"#,
        launch("dump", 24, r#"["buf:data", "map:tiles"], "buf:passed""#)
    ));
    folder.write("host.ptx", include_str!("../../kernels/host.ptx").replace("unused[100]", "unused[96]"));
    folder
}

fn check_tensor_maps(options: &str) {
    let folder = tensor_map_job();
    folder.said(&format!("run job.toml {options}"));
    let (passed, map) = (folder.words("passed.bin"), folder.words("stored.bin"));
    assert_eq!([&passed[8..], &folder.words("symbol.bin")[..16]], [&map[..]; 2]);
    // Both back ends keep the tensor's address as it is, in one of the map's words.
    assert!(map.contains(&(passed[0] + 256)), "{passed:x?}");
}

on_both_back_ends!(check_tensor_maps, a_tensor_map_arrives, a_tensor_map_arrives_on_an_h100_gpu);

fn check_launch_attributes(options: &str) {
    let folder = Folder::with_job(
        r#"save.counter = "n.bin"
        launch = [
            { entry = "count", grid = 8, block = 2, cooperative = true },
            { entry = "count", grid = [4, 2], block = 1, cluster = [2, 2] },
            { entry = "count", grid = 32, block = 1, cluster = 16 },
        ]"#,
    );
    folder.said(&format!("run job.toml {options}"));
    assert_eq!(folder.read("n.bin"), [5 + 16 + 8 + 32, 0, 0, 0]);
    let count = format!("run host.ptx --entry count --block 1024 {options}");
    folder.said(&format!("{count} --grid 2 --cooperative"));
    refuses(&mut folder.gptx(&format!("{count} --grid 5000 --cooperative")), 3, "all its 5000 blocks resident");
    refuses(&mut folder.gptx(&format!("{count} --grid 3 --cluster 2")), 3, "not a whole number of clusters");
}

on_both_back_ends!(check_launch_attributes, launches_have_attributes, launches_have_attributes_on_an_h100_gpu);

#[test]
fn a_job_is_found_from_anywhere_and_in_any_encoding() {
    let folder = Folder::new();
    let job = format!("modules = [{{ path = 'host.ptx' }}]\nbuffers.x = {{ from = 'x.bin', to = 'y.bin' }}\n{}", {
        launch("reverse", 4, "'BUF:x + 32', 'Buf:x'")
    });
    folder.write("JOB.TOML", format!("\u{feff}{}", job.replace('\n', "\r\n")));
    gptx("run --backend emu").arg(folder.0.path().join("JOB.TOML")).assert().success();
    assert_eq!(folder.words("y.bin"), [1, 2, 3, 4, 4, 3, 2, 1]);
}

#[test]
fn a_variable_that_a_kernel_does_not_reach_cannot_make_it_fail() {
    let folder = Folder::new();
    let others =
        ".const .b8 first[65536];\n.global .b8 vast[4000000000];\n.global .u32 narrow = vast;\n.const .align 8";
    folder.write("host.ptx", include_str!("../../kernels/host.ptx").replacen(".const .align 8", others, 1));
    for options in ["--backend emu", "--check"] {
        let arguments = "--arg inout:x.bin:y.bin --symbol constants=c.bin";
        folder.said(&format!("run host.ptx --entry add_constants --grid 1 --block 4 {arguments} {options}"));
        assert_eq!(folder.words("y.bin")[..4], [11, 22, 33, 44]);
    }
}

#[test]
fn a_structure_that_is_aligned_to_128_has_its_tensor_map_there() {
    let folder = tensor_map_job();
    let module = String::from_utf8(folder.read("host.ptx")).unwrap();
    folder.write("host.ptx", module.replace(".align 64 .b8 structure[192]", ".align 128 .b8 structure[256]"));
    folder.said("run job.toml --backend emu");
    assert_eq!(folder.words("passed.bin")[16..], folder.words("stored.bin")[..8]);
}

#[test]
#[ignore = "needs nvcc"]
fn nvcc_compiles_each_module_with_its_own_options() {
    let folder = Folder::new();
    folder.write(
        "kernels.cu",
        "extern __constant__ unsigned long long scale;
        namespace tables { __device__ unsigned long long offsets[2]; }
        template <int N> __global__ void fill(unsigned long long* out) {
            out[threadIdx.x] = N * VALUE * scale + tables::offsets[threadIdx.x];
        }
        template __global__ void fill<1>(unsigned long long*);
        template __global__ void fill<2>(unsigned long long*);",
    );
    folder.write("scale.cu", "__constant__ unsigned long long scale = VALUE;");
    let write_job = |entry: &str| {
        let job = "modules = [{ path = 'kernels.cu', defines = ['VALUE=3'] },
                       { path = 'scale.cu', defines = ['VALUE=5'] }]
            buffers.y = { bytes = 16, to = 'y.bin' }
            symbols.offsets = 'u64:100,200'\n";
        folder.write("job.toml", job.to_owned() + &launch(entry, 2, "'buf:y'"));
    };
    write_job("fill<2>");
    folder.said("run job.toml --check --strict");
    assert_eq!(folder.words("y.bin"), [130, 230]);
    folder.said("run job.toml --backend emu -D VALUE=1");
    assert_eq!(folder.words("y.bin"), [102, 202]);
    write_job("fill");
    refuses(&mut folder.gptx("run job.toml --backend emu"), 2, "job.toml:6:9: the kernel `fill` is ambiguous");
}
