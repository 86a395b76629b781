foreach(part base cli model node nodeconf job tcpx transport bench plan report run)
  add_subdirectory(${part})
endforeach()
