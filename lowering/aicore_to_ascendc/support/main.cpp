// Runs the model on the sample in a folder, compares its outputs, and times it.
//
//     model [FOLDER] > measured.csv
//
// It exits with 1 if an output differs, and with 2 if it cannot run.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <sstream>

#include "plan.h"

namespace sfumato {
namespace {

constexpr int kTimedRuns = 21;

using Bytes = std::vector<char>;

struct ExpectedOutput {
    Bytes bytes;
    std::string type;
    double tolerance = 0;  // As a share of the largest finite magnitude.
    std::string name;
};

// What data.txt lists. The weights and the inputs are on the device.
struct Sample {
    std::map<std::string, int64_t> sizes;
    std::vector<Address> weights;
    std::vector<Address> inputs;
    std::vector<ExpectedOutput> outputs;
    double simulated_us = 0;
};

// A file that holds tensors one after another.
class TensorFile {
public:
    explicit TensorFile(const std::string& path) : path_(path), file_(path, std::ios::binary) {}

    Bytes Next(int64_t size) {
        Bytes bytes(size);
        file_.read(bytes.data(), size);
        Require(file_.good(), path_ + " is missing, or shorter than data.txt says");
        return bytes;
    }

    Address NextOnDevice(int64_t size) {
        const Address address = AllocateOnDevice(size);
        CopyToDevice(address, Next(size).data(), size);
        return address;
    }

private:
    std::string path_;
    std::ifstream file_;
};

Sample ReadSample(const std::string& folder) {
    const std::string path = folder + "/data.txt";
    std::ifstream list(path);
    Require(list.good(), "cannot read " + path + "; give the folder that sfumato emit wrote");
    TensorFile weights(folder + "/weights.bin");
    TensorFile inputs(folder + "/inputs.bin");
    TensorFile expected(folder + "/expected.bin");
    Sample sample;
    std::string line;
    while (std::getline(list, line)) {
        std::istringstream words(line);
        std::string kind;
        std::string name;
        int64_t size = 0;
        words >> kind;
        if (kind == "program" && words >> name) {
            Require(name == kProgramDigest, path + " belongs to another program");
        } else if (kind == "simulated_us") {
            words >> sample.simulated_us;
        } else if (kind == "size" && words >> name) {
            words >> sample.sizes[name];
        } else if (kind == "weight" && words >> size) {
            sample.weights.push_back(weights.NextOnDevice(size));
        } else if (kind == "input" && words >> size) {
            sample.inputs.push_back(inputs.NextOnDevice(size));
        } else if (kind == "output" && words >> size) {
            ExpectedOutput& output = sample.outputs.emplace_back();
            output.bytes = expected.Next(size);
            std::getline(words >> output.type >> output.tolerance >> std::ws, output.name);
        } else {
            words.setstate(std::ios::failbit);
        }
        Require(!words.fail(), path + " has a line that cannot be read: " + line);
    }
    return sample;
}

template <typename T>
std::vector<double> Widened(const Bytes& bytes) {
    std::vector<T> values(bytes.size() / sizeof(T));
    std::memcpy(values.data(), bytes.data(), bytes.size());
    return std::vector<double>(values.begin(), values.end());
}

// A float of 16 bits, of which this many are the mantissa's.
double ShortFloat(int bits, int mantissa_bits) {
    const int highest_exponent = 0x7FFF >> mantissa_bits;
    const int exponent = (bits & 0x7FFF) >> mantissa_bits;
    const double fraction = std::ldexp(bits % (1 << mantissa_bits), -mantissa_bits);
    const int power = std::max(exponent, 1) - highest_exponent / 2;
    double magnitude = std::ldexp(exponent > 0 ? 1 + fraction : fraction, power);
    if (exponent == highest_exponent) {
        magnitude = fraction == 0 ? INFINITY : NAN;
    }
    return bits & 0x8000 ? -magnitude : magnitude;
}

std::vector<double> Values(const Bytes& bytes, const std::string& type) {
    if (type == "f16" || type == "bf16") {
        std::vector<double> values = Widened<uint16_t>(bytes);
        for (double& value : values) {
            value = ShortFloat(static_cast<int>(value), type == "f16" ? 10 : 7);
        }
        return values;
    }
    if (type == "f32") {
        return Widened<float>(bytes);
    }
    if (type == "i64") {
        return Widened<int64_t>(bytes);
    }
    if (type == "i32") {
        return Widened<int32_t>(bytes);
    }
    return type == "i8" ? Widened<int8_t>(bytes) : Widened<uint8_t>(bytes);
}

// Says how far the output is off, and gives whether that is within its tolerance.
bool Agrees(Address address, const ExpectedOutput& output) {
    Bytes bytes(output.bytes.size());
    CopyFromDevice(bytes.data(), address, bytes.size());
    const std::vector<double> found = Values(bytes, output.type);
    const std::vector<double> expected = Values(output.bytes, output.type);
    double peak = 0;
    double error = 0;
    for (size_t i = 0; i < expected.size(); ++i) {
        if (std::isfinite(expected[i])) {
            peak = std::max(peak, std::abs(expected[i]));
        }
        const bool are_both_nan = std::isnan(found[i]) && std::isnan(expected[i]);
        if (found[i] != expected[i] && !are_both_nan) {
            const double difference = std::abs(found[i] - expected[i]);
            error = std::isnan(difference) ? INFINITY : std::max(error, difference);
        }
    }
    const double limit = output.tolerance * peak;
    const bool is_float = output.type.find('f') != std::string::npos;
    const bool agrees = is_float ? error <= limit : bytes == output.bytes;
    std::fprintf(stderr, "output %s %s: off by at most %g, and the limit is %g\n",
                 output.name.c_str(), agrees ? "agrees" : "DIFFERS", error, limit);
    return agrees;
}

std::string CsvCell(const std::string& text) {
    std::string cell = "\"";
    for (const char character : text) {
        cell.append(character == '"' ? 2 : 1, character);
    }
    return cell + '"';
}

void PrintTimes(const Sample& sample, const std::string& folder, double measured_us) {
    std::string shape;
    for (const auto& [name, size] : sample.sizes) {
        shape += (shape.empty() ? "" : " ") + name + "=" + std::to_string(size);
    }
    std::printf("chip,op,dtype,shape,duration_us,simulated_us,timing,cache,folder,digest\n");
    std::printf("%s,program,,%s,%.2f,%.2f,host,warm,%s,%s\n", aclrtGetSocName(), shape.c_str(),
                measured_us, sample.simulated_us, CsvCell(folder).c_str(), kProgramDigest);
}

int RunSample(const std::string& folder) {
    const Sample sample = ReadSample(folder);
    Plan plan(sample.sizes, sample.weights, sample.inputs);
    plan.Run();
    bool all_agree = true;
    for (size_t i = 0; i < plan.outputs.size(); ++i) {
        all_agree &= Agrees(plan.outputs[i], sample.outputs.at(i));
    }
    if (!all_agree) {
        return 1;
    }
    std::vector<double> times(kTimedRuns);
    std::generate(times.begin(), times.end(), [&] { return plan.Run(); });
    std::sort(times.begin(), times.end());
    PrintTimes(sample, folder, times[kTimedRuns / 2]);
    return 0;
}

}  // namespace
}  // namespace sfumato

int main(int argc, char** argv) {
    try {
        sfumato::Require(argc <= 2, "it takes one argument at most, a folder");
        CHECK_ACL(aclInit(nullptr));
        CHECK_ACL(aclrtSetDevice(sfumato::kDevice));
        const int status = sfumato::RunSample(argc == 2 ? argv[1] : ".");
        CHECK_ACL(aclrtResetDevice(sfumato::kDevice));
        CHECK_ACL(aclFinalize());
        return status;
    } catch (const std::exception& error) {
        std::fprintf(stderr, "error: %s\n", error.what());
        return 2;
    }
}
