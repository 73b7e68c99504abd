//! Providers' real counterparts: OpenSSL for certificates and signatures, and llama.cpp.

mod llama;
mod openssl;
