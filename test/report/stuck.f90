! Rank 0 waits within a module's procedure, for a rank that loops in a contained one.
module solver
  use mpi_f08
  implicit none
contains
  subroutine exchange()
    integer :: word
    call MPI_Recv(word, 1, MPI_INTEGER, 1, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE) ! // recv
  end subroutine
end module

program stuck
  use solver
  implicit none
  integer :: rank
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  if (rank == 0) call exchange() ! // exchange
  if (rank == 1) call relax()
  call MPI_Finalize()
contains
  subroutine relax()
    logical, volatile :: goes_on = .true.
    do while (goes_on); end do ! // loop
  end subroutine
end program
