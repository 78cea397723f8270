# To build for another release of Open MPI, add it to all three lists.
zip_keys:
  - [openmpi, openmpi_url, openmpi_sha256]
openmpi: ["4.1.6", "5.0.10"]
openmpi_url:
  - https://download.open-mpi.org/release/open-mpi/v4.1/openmpi-4.1.6.tar.bz2
  - https://download.open-mpi.org/release/open-mpi/v5.0/openmpi-5.0.10.tar.bz2
openmpi_sha256:
  - f740994485516deb63b5311af122c265179f5328a0d857a567b85db00b11e415
  - 0acecc4fc218e5debdbcb8a41d182c6b0f1d29393015ed763b2a91d5d7374cc6
with_libfabric: ["yes"]
c_stdlib: [sysroot]
c_stdlib_version: ["2.28"]
