# For rattler-build. variants.yaml names the releases of Open MPI; each gets a package of its own.
package:
  name: tern
  version: 0.1.0

source:
  - path: ../..
  # conda-forge's Open MPI has no internal headers.
  - url: ${{ openmpi_url }}
    sha256: ${{ openmpi_sha256 }}
    target_directory: open-mpi-source

build:
  number: 0
  skip: not linux
  script:
    - ./autogen.sh
    - >-
      ./configure --prefix="$PREFIX" --with-mpi="$PREFIX" --with-mpi-source=open-mpi-source
      --with-libfabric=${{ with_libfabric }} --with-verbs
    - make -j "$CPU_COUNT" install

requirements:
  build:
    - ${{ compiler('c') }}
    - ${{ compiler('cxx') }} # Open MPI's configure asks for it.
    - ${{ stdlib('c') }}
    - autoconf
    - automake
    - libtool
    - make
    - perl
    - pkg-config
  host:
    - openmpi ${{ openmpi }}.*
    - if: with_libfabric == "yes"
      then: libfabric-devel >=1.17
    - rdma-core >=35
    - elfutils
  run:
    # Another build of the same release may have other structures.
    - ${{ pin_compatible('openmpi', exact=True) }}

tests:
  - script:
      env:
        OMPI_ALLOW_RUN_AS_ROOT: "1"
        OMPI_ALLOW_RUN_AS_ROOT_CONFIRM: "1"
        OMPI_MCA_plm_rsh_agent: "false"
        OMPI_MCA_plm_ssh_agent: "false"
      content:
        - timeout 120 tern-info
        - timeout 120 tern-run --oversubscribe --transports shm -np 2 tern-check

about:
  summary: A faster point-to-point layer for Open MPI
  license: BSD-3-Clause
  license_file: LICENSE
