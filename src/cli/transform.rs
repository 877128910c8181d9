//! `gptx ntt` and `gptx lde`: their arguments, their files and their reports.

use super::elements::{Contents, Format, Input, Writer};
use super::matrix::Matrix;
use super::output::{self, Output};
use super::{backend, numbers, pipeline, progress};
use crate::device::reserve_host_memory;
use crate::error::{Error, Result};
use crate::ops::ntt::{MAX_LOG_N, log_blowup};
use crate::{Buffer, Caching, Device, Layout, Lde, Ntt, NttPlan, Order, Root};
use serde_json::{Value, json};
use std::io::Read;
use std::sync::atomic::Ordering::Relaxed;

/// Files are processed in pieces of about this many words (32 MiB) per device.
pub const PIECE_WORDS: usize = 1 << 22;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Orders {
    /// Natural in, natural out
    Nn,
    /// Natural in, bit-reversed out
    Nr,
    /// Bit-reversed in, natural out
    Rn,
    /// Bit-reversed in and out
    Rr,
}

impl Orders {
    pub fn of_input_and_output(self) -> [Order; 2] {
        match self {
            Self::Nn => [Order::Natural, Order::Natural],
            Self::Nr => [Order::Natural, Order::BitReversed],
            Self::Rn => [Order::BitReversed, Order::Natural],
            Self::Rr => [Order::BitReversed, Order::BitReversed],
        }
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LdeOrders {
    /// Natural in, natural out
    Nn,
    /// Natural in, bit-reversed out
    Nr,
}

#[derive(clap::Args)]
#[group(skip)]
struct Common {
    #[command(flatten)]
    input: Input,
    /// The root of unity: winterfell, plonky3, tester, or a number whose order is the length of an output column
    #[arg(long, value_parser = numbers::root, default_value = "winterfell", allow_negative_numbers = true)]
    root: Root,
    /// Where a GPU keeps the data between two passes
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    caching: Caching,
}

/// Compute the NTT of a file of field elements
#[derive(clap::Args)]
pub struct NttArguments {
    #[command(flatten)]
    common: Common,
    /// Treat the file as a batch of transforms of 2^K points [default: the whole file is one transform]
    #[arg(long, value_name = "K", value_parser = clap::value_parser!(u32).range(0..=i64::from(MAX_LOG_N)))]
    #[arg(allow_negative_numbers = true)]
    log_n: Option<u32>,
    /// Treat the file as a row-major matrix of C columns, and transform each column
    #[arg(long, value_name = "C", value_parser = numbers::count(u32::MAX), allow_negative_numbers = true)]
    #[arg(conflicts_with = "log_n")]
    columns: Option<u32>,
    /// Compute the inverse transform, including the factor 1/n
    #[arg(long)]
    inverse: bool,
    /// The coset shift: output k is the value at G * w^k
    #[arg(long, value_name = "G", value_parser = numbers::shift, default_value = "1", allow_negative_numbers = true)]
    coset: u64,
    /// The element order of the input file and of the output file, whether or not --inverse is given
    #[arg(long, value_enum, ignore_case = true, default_value = "nn")]
    order: Orders,
}

/// Compute the low-degree extension of each column of a matrix, from its values on a subgroup to a larger coset
#[derive(clap::Args)]
pub struct LdeArguments {
    #[command(flatten)]
    common: Common,
    /// The number of columns [default: the width of a matrix file, or else 1]
    #[arg(long, value_name = "C", value_parser = numbers::count(u32::MAX), allow_negative_numbers = true)]
    columns: Option<u32>,
    /// The number of output rows per input row: a power of two from 2 to 128
    #[arg(long, value_name = "B", allow_negative_numbers = true)]
    blowup: usize,
    /// The coset shift: output row r holds the values at G * w^r
    #[arg(long, value_name = "G", value_parser = numbers::shift, default_value = "7", allow_negative_numbers = true)]
    coset: u64,
    /// The layout of the matrix, in both the input file and the output file
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    layout: Layout,
    /// The order of the rows in the input file and in the output file
    #[arg(long, value_enum, ignore_case = true, default_value = "nn")]
    order: LdeOrders,
}

/// Where the elements of a result go.
struct Sink<'a> {
    options: &'a output::Options,
    output: Output,
    format: Format,
}

impl<'a> Sink<'a> {
    fn open(input: &Input, options: &'a output::Options) -> Result<Self> {
        let (output, format) = (options.open()?, input.format_of_result(options.path()));
        if format == Format::Bin && output.is_terminal() && !options.json {
            return Err(Error::Input("the result is binary, so it is not written to a terminal; give -o FILE".into()));
        }
        Ok(Self { options, output, format })
    }

    /// Streams `words` words from `read` through `work` into the output, with a progress bar. With `--json`, the report
    /// goes to standard output, so the elements are written only if `-o` names a file.
    fn fill(
        &self,
        (words, piece_words): (u64, usize),
        (columns, layout): (Option<usize>, Layout),
        read: impl FnMut(&mut [u64]) -> Result<()> + Send,
        work: impl FnMut(&mut [u64]) -> Result<()> + Send,
    ) -> Result<()> {
        let is_wanted = !self.options.json || self.options.path().is_some();
        let writer = Writer::new(self.options.path(), self.format, words as usize).matrix(columns, layout);
        self.options.path().inspect(|path| writer.note_lost_rows(path));
        progress::counting("transforming", words, |done| {
            self.output.stream(|to| {
                pipeline::run((words, piece_words), read, work, |piece| {
                    let start = done.fetch_add(piece.len() as u64, Relaxed);
                    if is_wanted { writer.write(to, start as usize, piece) } else { Ok(()) }
                })
            })
        })
    }

    /// Streams a whole buffer into the output.
    fn download(&self, result: &Buffer, matrix: (Option<usize>, Layout)) -> Result<()> {
        let mut offset = 0;
        let read = |piece: &mut [u64]| result.read(offset, piece).map(|()| offset += piece.len());
        self.fill((result.len() as u64, PIECE_WORDS), matrix, read, |_| Ok(()))
    }

    fn report(&self, device: &Device, what: &str, seconds: f64, mut json: Value) -> Result<()> {
        note!("time: {:.3} ms for {what} on {}, without transfers", 1e3 * seconds, device.name());
        (json["device"], json["seconds"]) = (device.name().into(), seconds.into());
        if self.options.json { self.options.report(&Output::Standard, "", &json) } else { Ok(()) }
    }
}

impl NttArguments {
    fn log_n(&self, words: u64) -> Result<u32> {
        let cause = match self.log_n {
            Some(log_n) if words.is_multiple_of(1 << log_n) => return Ok(log_n),
            Some(log_n) => format!("which are not whole transforms of 2^{log_n} = {} points", 1 << log_n),
            None if words.is_power_of_two() => return Ok(words.ilog2()),
            None => "which is not a power of two; for a batch of transforms, give --log-n".to_owned(),
        };
        Err(self.common.input.refusal(format!("has {words} elements, {cause}")))
    }

    fn ntt(&self, log_n: u32, batch: usize) -> Ntt {
        let (Common { root, caching, .. }, [from, to]) = (&self.common, self.order.of_input_and_output());
        let ntt = Ntt::new(log_n).batch(batch).root(*root).coset(self.coset).orders(from, to).caching(*caching);
        if self.inverse { ntt.inverse() } else { ntt }
    }

    fn run_on_columns(&self, sink: &Sink, device: &Device, columns: usize) -> Result<()> {
        let matrix = Matrix::open(&self.common.input, Some(columns), Layout::RowMajor)?;
        let log_n = matrix.log_rows;
        let ntt = self.ntt(log_n, columns).layout(Layout::RowMajor);
        let mut data = matrix.upload(device, ntt.memory(device)?, 0)?;
        let seconds = ntt.plan(device)?.run_on(&mut data)?;
        sink.download(&data, (Some(columns), Layout::RowMajor))?;
        let json = json!({"log_n": log_n, "count": columns, "devices": 1});
        sink.report(device, &format!("2^{log_n} rows of {columns}"), seconds, json)
    }

    pub fn run(&self, backend: &backend::Options, options: &output::Options) -> Result<()> {
        let input = &self.common.input;
        let (sink, mut devices) = (Sink::open(input, options)?, backend.for_data()?);
        if let Some(columns) = self.columns {
            return self.run_on_columns(&sink, only(&devices, "`gptx ntt --columns`")?, columns as usize);
        }
        let stream = input.stream()?;
        let contents = if stream.is_none() { input.read(Layout::RowMajor)? } else { Contents::default() };
        let elements = &contents.elements;
        let whole = || (Box::new(bytemuck::cast_slice::<_, u8>(elements)) as _, elements.len() as u64);
        let (mut reader, words): (Box<dyn Read + Send>, _) =
            stream.map_or_else(whole, |(file, words)| (file as _, words));
        let log_n = self.log_n(words)?;
        if self.log_n.is_none() {
            input.note_unused_rows(&contents, |width| {
                let rows = format!("--log-n {} transforms each row", width.ilog2());
                format!("one transform of {words} points; {rows}, and --columns {width} each column")
            });
        }
        let (points, count) = (1 << log_n, (words >> log_n) as usize);
        devices.truncate(count);

        let batch = (PIECE_WORDS / points).clamp(1, count.div_ceil(devices.len()));
        let plans = self.ntt(log_n, batch).plan_on_each(&devices)?;
        let (piece_words, mut seconds) = (devices.len() * batch * points, 0.0);
        reserve_host_memory(8 * words.min((pipeline::PIECES * piece_words) as u64))?;
        let read = |piece: &mut _| input.read_piece(&mut reader, piece);
        let transform = |piece: &mut [u64]| NttPlan::run_shared(&plans, piece).map(|time| seconds += time);
        sink.fill((words, piece_words), (contents.columns, Layout::RowMajor), read, transform)?;
        let json = json!({"log_n": log_n, "count": count, "devices": devices.len()});
        sink.report(&devices[0], &format!("{count} x 2^{log_n} points"), seconds, json)
    }
}

impl LdeArguments {
    pub fn run(&self, backend: &backend::Options, options: &output::Options) -> Result<()> {
        let Common { input, root, caching } = &self.common;
        log_blowup(self.blowup)?;
        let (sink, devices) = (Sink::open(input, options)?, backend.for_data()?);
        let device = only(&devices, "`gptx lde`")?;
        let matrix = Matrix::open(input, self.columns.map(|columns| columns as usize), self.layout)?;
        let (log_rows, stated_columns) = (matrix.log_rows, matrix.stated_columns());
        let columns = stated_columns.unwrap_or(1);
        let order = if matches!(self.order, LdeOrders::Nr) { Order::BitReversed } else { Order::Natural };
        let lde = Lde::new(log_rows, columns, self.blowup).layout(self.layout).order(order);
        let lde = lde.root(*root).coset(self.coset).caching(*caching);

        let (memory, output_words) = (lde.memory(device)?, (columns * self.blowup) << log_rows);
        let (from, mut to) = (matrix.upload(device, memory, output_words)?, device.allocate(output_words)?);
        let seconds = lde.plan(device)?.run_on(&from, &mut to)?;
        sink.download(&to, (stated_columns, self.layout))?;
        let what = format!("2^{log_rows} rows of {columns} with blowup {}", self.blowup);
        let json = json!({"rows": 1u64 << log_rows, "columns": columns, "blowup": self.blowup});
        sink.report(device, &what, seconds, json)
    }
}

/// The one device of a command that takes no more.
fn only<'a>(devices: &'a [Device], command: &str) -> Result<&'a Device> {
    if let [device] = devices { Ok(device) } else { Err(Error::Input(format!("{command} works on one device"))) }
}
