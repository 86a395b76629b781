foreach(part base cli cabling model node nodeconf job tcpx transport bench fabric judge plan timeline report protocol
             options site watch agent coordinator)
  add_subdirectory(${part})
endforeach()
