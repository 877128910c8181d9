// Runs and times sppark's NTT and LDE on data that is on the card.
//
// Each exported function returns null, or the text of its error, which lasts until the thread's next call.

#include <cstdint>
#include <deque>
#include <string>

#include <ff/goldilocks.hpp>
#include <ntt/ntt.cuh>

// Must match `Job` in src/peer.rs.
struct Job {
    uint32_t log_n, columns, log_blowup;
    bool reversed_in, reversed_out;
    uint32_t streams;
    bool graph;
};

namespace {

// sppark's public LDE copies from and to the host, and an LDE built from its public device functions would need an
// extra pass. So this struct derives from sppark's NTT class, to call the protected, fused step.
struct Column : NTT {
    static void ntt(const Job &job, stream_t &stream, fr_t *data) {
        using Order = InputOutputOrder;
        Order order = job.reversed_in ? Order::RN : job.reversed_out ? Order::NR : Order::NN;
        Base_dev_ptr(stream, data, job.log_n, order, Direction::forward, Type::standard);
    }

    // Natural order in and out, with no pass that only reorders. The input is overwritten, which saves the peer a copy.
    static void lde(const Job &job, stream_t &stream, fr_t *data, fr_t *out) {
        auto powers_of_7 = NTTParameters::all()[stream.id()].partial_group_gen_powers;
        Base_dev_ptr(stream, data, job.log_n, InputOutputOrder::NR, Direction::inverse, Type::standard);
        LDE_launch(stream, out, data, powers_of_7, job.log_n, job.log_blowup);
        Base_dev_ptr(stream, out, job.log_n + job.log_blowup, InputOutputOrder::RN, Direction::forward, Type::standard);
    }
};

// sppark transforms one column per call. This spreads the columns over streams that fork from and rejoin the first.
struct Batch {
    std::deque<stream_t> streams;
    event_t meeting;

    explicit Batch(const Job &job) {
        while (streams.size() < job.streams) streams.emplace_back(0);
    }

    void queue(const Job &job, fr_t *data, fr_t *out) {
        if (job.streams > 1) meeting.record(streams[0]);
        for (size_t i = 1; i < job.streams; i++) meeting.wait(streams[i]);
        for (size_t column = 0; column < job.columns; column++) {
            stream_t &stream = streams[column % job.streams];
            size_t start = column << job.log_n;
            if (job.log_blowup == 0) Column::ntt(job, stream, data + start);
            else Column::lde(job, stream, data + start, out + (start << job.log_blowup));
        }
        for (size_t i = 1; i < job.streams; i++) {
            meeting.record(streams[i]);
            meeting.wait(streams[0]);
        }
        CUDA_OK(cudaGetLastError());
    }
};

template <class Work> const char *caught(Work work) {
    static thread_local std::string text;
    try {
        select_gpu(0);
        work();
        return nullptr;
    } catch (const std::exception &error) {
        text = error.what();
        return text.c_str();
    }
}

}  // namespace

extern "C" const char *peer_allocate(void **data, size_t words) {
    return caught([&] { CUDA_OK(cudaMalloc(data, words * sizeof(fr_t))); });
}

extern "C" const char *peer_free(void *data) {
    return caught([&] { CUDA_OK(cudaFree(data)); });
}

extern "C" const char *peer_copy(void *to, const void *from, size_t words) {
    return caught([&] {
        CUDA_OK(cudaMemcpy(to, from, words * sizeof(fr_t), cudaMemcpyDefault));
        // An upload may return before the data has arrived, and sppark's streams would not wait for it.
        CUDA_OK(cudaDeviceSynchronize());
    });
}

// Runs the job `runs` times, and gives the time of each. An error ends the program, so it may leak the handles.
extern "C" const char *peer_run(const Job *job, fr_t *data, fr_t *out, float *milliseconds, size_t runs) {
    return caught([&] {
        // The first call builds the tables, which must be neither timed nor captured.
        NTTParameters::all();
        Batch batch(*job);
        cudaStream_t first = batch.streams[0];
        cudaGraphExec_t graph = nullptr;
        if (job->graph) {
            cudaGraph_t captured;
            CUDA_OK(cudaStreamBeginCapture(first, cudaStreamCaptureModeRelaxed));
            batch.queue(*job, data, out);
            CUDA_OK(cudaStreamEndCapture(first, &captured));
            CUDA_OK(cudaGraphInstantiateWithFlags(&graph, captured, 0));
            CUDA_OK(cudaGraphDestroy(captured));
        }
        cudaEvent_t start, end;
        CUDA_OK(cudaEventCreate(&start));
        CUDA_OK(cudaEventCreate(&end));
        for (size_t run = 0; run < runs; run++) {
            CUDA_OK(cudaEventRecord(start, first));
            if (graph) CUDA_OK(cudaGraphLaunch(graph, first));
            else batch.queue(*job, data, out);
            CUDA_OK(cudaEventRecord(end, first));
            CUDA_OK(cudaEventSynchronize(end));
            CUDA_OK(cudaEventElapsedTime(&milliseconds[run], start, end));
        }
        CUDA_OK(cudaEventDestroy(start));
        CUDA_OK(cudaEventDestroy(end));
        if (graph) CUDA_OK(cudaGraphExecDestroy(graph));
    });
}
