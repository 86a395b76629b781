#include "tcpx/http.hpp"

#include <curl/curl.h>
#include <dlfcn.h>

#include <array>
#include <cctype>
#include <memory>
#include <thread>

#include "base/text.hpp"

namespace rdma_probe::tcpx {
namespace {

constexpr std::size_t max_response_bytes = std::size_t{64} << 20;

void* open_libcurl() {
  for (const char* name : {"libcurl.so.4", "libcurl-gnutls.so.4"}) {
    if (void* library = dlopen(name, RTLD_LAZY | RTLD_LOCAL)) return library;
  }
  throw Error("libcurl.so.4 cannot be loaded; install the distribution's libcurl package");
}

struct Libcurl {
  template <class Function>
  Function* find(const char* name) const {
    void* symbol = dlsym(library, name);
    if (symbol == nullptr) throw Error("libcurl lacks {}", name);
    return reinterpret_cast<Function*>(symbol);
  }

  void* library = open_libcurl();
// NOLINTNEXTLINE(bugprone-macro-parentheses): `name` is declared here
#define RDMA_PROBE_CURL_FUNCTION(name) decltype(&curl_##name) name = find<decltype(curl_##name)>("curl_" #name)
  RDMA_PROBE_CURL_FUNCTION(easy_init);
  RDMA_PROBE_CURL_FUNCTION(easy_setopt);
  RDMA_PROBE_CURL_FUNCTION(easy_perform);
  RDMA_PROBE_CURL_FUNCTION(easy_getinfo);
  RDMA_PROBE_CURL_FUNCTION(easy_cleanup);
  RDMA_PROBE_CURL_FUNCTION(easy_strerror);
  RDMA_PROBE_CURL_FUNCTION(slist_append);
  RDMA_PROBE_CURL_FUNCTION(slist_free_all);
#undef RDMA_PROBE_CURL_FUNCTION
};

const Libcurl& libcurl() {
  static const Libcurl loaded;
  return loaded;
}

// One request and its response.
class Transfer {
 public:
  explicit Transfer(const HttpRequest& request) : request_(request) {
    if (!handle_) throw Error("libcurl could not start");
    for (const std::string& header : request.headers) add_header(header.c_str());
    add_header("Expect:");
    set(CURLOPT_URL, request.url.c_str());
    set(CURLOPT_CUSTOMREQUEST, request.method.c_str());
    set(CURLOPT_HTTPHEADER, headers_.get());
    set(CURLOPT_PROXY, "");
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_ERRORBUFFER, detail_.data());
    set(CURLOPT_HEADERFUNCTION, &Transfer::take_header);
    set(CURLOPT_HEADERDATA, this);
    set(CURLOPT_WRITEFUNCTION, &Transfer::take_body);
    set(CURLOPT_WRITEDATA, this);
    if (!request.unix_socket.empty()) set(CURLOPT_UNIX_SOCKET_PATH, request.unix_socket.c_str());
    if (request.method == "POST") set(CURLOPT_POSTFIELDS, request.body.c_str());
  }

  HttpResponse perform(Deadline deadline) {
    set(CURLOPT_TIMEOUT_MS, std::max(1L, long{deadline.remaining_ms()}));  // 0 would mean no limit
    const CURLcode code = libcurl().easy_perform(handle_.get());
    if (failure_) std::rethrow_exception(failure_);
    if (code != CURLE_OK && !seen_enough_) {
      throw HttpFailure("{}", detail_[0] != '\0' ? detail_.data() : libcurl().easy_strerror(code));
    }
    read_status();
    return std::move(response_);
  }

 private:
  template <class Value>
  void set(CURLoption option, Value value) {
    const CURLcode code = libcurl().easy_setopt(handle_.get(), option, value);
    if (code != CURLE_OK) throw Error("libcurl refused a setting: {}", libcurl().easy_strerror(code));
  }

  void add_header(const char* header) { headers_.reset(libcurl().slist_append(headers_.release(), header)); }
  void read_status() { libcurl().easy_getinfo(handle_.get(), CURLINFO_RESPONSE_CODE, &response_.status); }

  static std::size_t take_header(char* bytes, std::size_t, std::size_t count, void* self) {
    const std::string_view line(bytes, count);
    if (const auto colon = line.find(':'); colon != std::string_view::npos) {
      static_cast<Transfer*>(self)->response_.headers[to_lower(line.substr(0, colon))] = trim(line.substr(colon + 1));
    }
    return count;
  }

  // An exception must not pass through libcurl.
  static std::size_t take_body(char* bytes, std::size_t, std::size_t count, void* self) {
    auto& transfer = *static_cast<Transfer*>(self);
    try {
      transfer.seen_enough_ = !transfer.consume({bytes, count});
    } catch (...) {
      transfer.failure_ = std::current_exception();
    }
    return transfer.seen_enough_ || transfer.failure_ ? 0 : count;
  }

  bool consume(std::string_view bytes) {
    read_status();
    if (request_.stream && response_.ok()) return request_.stream(bytes);
    if (response_.body.size() > max_response_bytes) throw HttpFailure("the response does not end");
    response_.body += bytes;
    return true;
  }

  const HttpRequest& request_;
  HttpResponse response_;
  std::array<char, CURL_ERROR_SIZE> detail_{};
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_{nullptr, libcurl().slist_free_all};
  std::unique_ptr<CURL, void (*)(CURL*)> handle_{libcurl().easy_init(), libcurl().easy_cleanup};
  bool seen_enough_ = false;
  std::exception_ptr failure_;
};

bool says_later(long status) { return status == 408 || status == 429 || (status >= 500 && status != 501); }

}  // namespace

HttpResponse http_request_with_retries(const HttpRequest& request, int attempts, Duration attempt_limit,
                                       Deadline deadline) {
  for (Duration pause = 100ms;; pause *= 2) {
    const auto last_chance = [&] { return attempts <= 1 || deadline.remaining() <= pause; };
    try {
      HttpResponse response = Transfer(request).perform(deadline.within(attempt_limit));
      if (!says_later(response.status) || last_chance()) return response;
    } catch (const HttpFailure&) {
      if (last_chance()) throw;
    }
    --attempts;
    std::this_thread::sleep_for(pause);
  }
}

std::string url_encode(std::string_view text) {
  std::string encoded;
  for (const unsigned char c : text) {
    const bool plain = std::isalnum(c) != 0 || c == '-' || c == '.' || c == '_';
    encoded += plain ? std::string(1, static_cast<char>(c)) : fmt::format("%{:02X}", c);
  }
  return encoded;
}

}  // namespace rdma_probe::tcpx
