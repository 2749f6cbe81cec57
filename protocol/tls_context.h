#pragma once

#include <openssl/types.h>

#include <memory>
#include <string>
#include <string_view>

struct ssl_method_st;

namespace pgfan::protocol {

// Certificates and settings for one side of TLS. Immutable, so any thread may use it. Its makers
// throw std::runtime_error naming the file and the cause.
class TlsContext {
 public:
  // An empty string means not set.
  struct ClientSettings {
    // The server's certificate is checked only if there are roots. "system" names the OS's own.
    std::string roots;
    std::string revocation_file;
    std::string revocation_directory;
    std::string cert;
    std::string key;
    std::string key_password;
    // As libpq spells them: "TLSv1.2".
    std::string min_version;
    std::string max_version;
    bool check_host_name = false;
    bool send_host_name = true;
  };

  static std::shared_ptr<const TlsContext> for_server(const std::string& cert,
                                                      const std::string& key);
  static std::shared_ptr<const TlsContext> for_client(const ClientSettings& settings);

  // The channel-binding hash of our own certificate. Empty if its algorithm defines none.
  [[nodiscard]] const std::string& end_point() const { return end_point_; }
  [[nodiscard]] bool has_certificate() const;

 private:
  friend class TlsSession;

  explicit TlsContext(const ssl_method_st* method);
  void load_identity(const std::string& cert, const std::string& key, std::string key_password);
  void load_roots(const ClientSettings& settings);

  std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> context_;
  std::string end_point_;
  bool check_host_name_ = false;
  bool send_host_name_ = false;
};

// RFC 5929's tls-server-end-point. Empty if the certificate's algorithm defines none.
std::string end_point_of(X509* certificate);
// Describes the oldest of this thread's OpenSSL errors, and clears them all.
std::string take_openssl_error();

}  // namespace pgfan::protocol
