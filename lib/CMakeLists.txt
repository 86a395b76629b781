foreach(part base cli model node nodeconf job tcpx transport bench plan report protocol options agent coordinator)
  add_subdirectory(${part})
endforeach()
