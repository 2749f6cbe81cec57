#include "protocol/tls_context.h"

#include <fmt/core.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include <array>
#include <stdexcept>

#include "protocol/crypto.h"
#include "protocol/socket.h"

namespace pgfan::protocol {
namespace {

// AES-128-GCM first: it costs the least CPU for each byte.
constexpr const char* kTls13Ciphers =
    "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256";
constexpr const char* kTls12Ciphers = "ECDHE+AES128+AESGCM:ECDHE+AESGCM:ECDHE+CHACHA20:HIGH:!aNULL";
constexpr std::string_view kAlpnList = "\x0apostgresql";

void check(bool succeeded, std::string_view what, std::string_view file) {
  if (succeeded) return;
  throw std::runtime_error(
      fmt::format("{}: cannot load the {}: {}", file, what, take_openssl_error()));
}

int version_number(const std::string& name, int fallback) {
  if (name.empty()) return fallback;
  constexpr std::array<const char*, 4> kNames{"TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"};
  int version = TLS1_VERSION;
  for (const char* known : kNames) {
    if (OPENSSL_strcasecmp(known, name.c_str()) == 0) return version;
    ++version;
  }
  throw std::runtime_error("a TLS protocol version must be TLSv1, TLSv1.1, TLSv1.2 or TLSv1.3");
}

int choose_alpn(SSL* /*session*/, const unsigned char** chosen, unsigned char* chosen_size,
                const unsigned char* offered, unsigned size, void* /*unused*/) {
  unsigned char* match = nullptr;
  if (SSL_select_next_proto(&match, chosen_size, as_unsigned(kAlpnList), kAlpnList.size(), offered,
                            size) != OPENSSL_NPN_NEGOTIATED) {
    return SSL_TLSEXT_ERR_ALERT_FATAL;
  }
  *chosen = match;
  return SSL_TLSEXT_ERR_OK;
}

// Also keeps OpenSSL from asking on the terminal.
int give_key_password(char* into, int room, int /*writing*/, void* password) {
  return static_cast<int>(static_cast<const std::string*>(password)->copy(into, room));
}

}  // namespace

TlsContext::TlsContext(const SSL_METHOD* method) : context_(SSL_CTX_new(method), SSL_CTX_free) {
  SSL_CTX* context = context_.get();
  if (context == nullptr) throw std::runtime_error("cannot set up TLS: " + take_openssl_error());
  // The system's OpenSSL configuration may ask for more, and it chooses the key exchange.
  if (SSL_CTX_get_min_proto_version(context) < TLS1_2_VERSION) {
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  }
  SSL_CTX_set_ciphersuites(context, kTls13Ciphers);
  SSL_CTX_set_cipher_list(context, kTls12Ciphers);
  SSL_CTX_set_options(context,
                      SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET | SSL_OP_CIPHER_SERVER_PREFERENCE);
  SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
  // PostgreSQL resumes no sessions, so its clients do not try to.
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_num_tickets(context, 0);
}

std::shared_ptr<const TlsContext> TlsContext::for_server(const std::string& cert,
                                                         const std::string& key) {
  TlsContext tls(TLS_server_method());
  tls.load_identity(cert, key, "");
  tls.end_point_ = end_point_of(SSL_CTX_get0_certificate(tls.context_.get()));
  SSL_CTX_set_mode(tls.context_.get(), SSL_MODE_NO_AUTO_CHAIN);
  SSL_CTX_set_alpn_select_cb(tls.context_.get(), choose_alpn, nullptr);
  return std::make_shared<TlsContext>(std::move(tls));
}

std::shared_ptr<const TlsContext> TlsContext::for_client(const ClientSettings& settings) {
  TlsContext tls(TLS_client_method());
  SSL_CTX* context = tls.context_.get();
  const int oldest = version_number(settings.min_version, TLS1_2_VERSION);
  const int newest = version_number(settings.max_version, TLS1_3_VERSION);
  if (oldest > newest) {
    throw std::runtime_error("ssl_min_protocol_version is above ssl_max_protocol_version");
  }
  SSL_CTX_set_min_proto_version(context, oldest);
  SSL_CTX_set_max_proto_version(context, newest);
  SSL_CTX_set_alpn_protos(context, as_unsigned(kAlpnList), kAlpnList.size());
  if (!settings.roots.empty()) tls.load_roots(settings);
  if (!settings.cert.empty()) tls.load_identity(settings.cert, settings.key, settings.key_password);
  tls.check_host_name_ = settings.check_host_name;
  tls.send_host_name_ = settings.send_host_name;
  return std::make_shared<TlsContext>(std::move(tls));
}

bool TlsContext::has_certificate() const {
  return SSL_CTX_get0_certificate(context_.get()) != nullptr;
}

void TlsContext::load_identity(const std::string& cert, const std::string& key,
                               std::string key_password) {
  SSL_CTX* context = context_.get();
  ERR_clear_error();
  SSL_CTX_set_default_passwd_cb(context, give_key_password);
  SSL_CTX_set_default_passwd_cb_userdata(context, &key_password);
  check(SSL_CTX_use_certificate_chain_file(context, cert.c_str()) == 1, "PEM certificate", cert);
  check(SSL_CTX_use_PrivateKey_file(context, key.c_str(), SSL_FILETYPE_PEM) == 1, "PEM private key",
        key);
  check(SSL_CTX_check_private_key(context) == 1, "private key of " + cert, key);
  SSL_CTX_set_default_passwd_cb_userdata(context, nullptr);
}

void TlsContext::load_roots(const ClientSettings& settings) {
  SSL_CTX* context = context_.get();
  ERR_clear_error();
  check(
      (settings.roots == "system" ? SSL_CTX_set_default_verify_paths(context)
                                  : SSL_CTX_load_verify_file(context, settings.roots.c_str())) == 1,
      "root certificates", settings.roots);
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);

  X509_STORE* store = SSL_CTX_get_cert_store(context);
  const std::string& file = settings.revocation_file;
  const std::string& directory = settings.revocation_directory;
  if (file.empty() && directory.empty()) return;
  check(file.empty() || X509_STORE_load_file(store, file.c_str()) == 1, "revocation list", file);
  check(directory.empty() || X509_STORE_load_path(store, directory.c_str()) == 1,
        "revocation lists", directory);
  X509_STORE_set_flags(store, X509_V_FLAG_CRL_CHECK | X509_V_FLAG_CRL_CHECK_ALL);
}

std::string end_point_of(X509* certificate) {
  int algorithm = NID_undef;
  if (certificate == nullptr ||
      X509_get_signature_info(certificate, &algorithm, nullptr, nullptr, nullptr) != 1) {
    return {};
  }
  if (algorithm == NID_md5 || algorithm == NID_sha1) algorithm = NID_sha256;
  const EVP_MD* hash = EVP_get_digestbynid(algorithm);
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  if (hash == nullptr || X509_digest(certificate, hash, digest.data(), &size) != 1) return {};
  return std::string(as_view(digest.data(), size));
}

std::string take_openssl_error() {
  const auto error = ERR_get_error();
  ERR_clear_error();
  if (ERR_SYSTEM_ERROR(error)) return describe_errno(ERR_GET_REASON(error));
  const char* reason = ERR_reason_error_string(error);
  return reason == nullptr ? "unknown error" : reason;
}

}  // namespace pgfan::protocol
