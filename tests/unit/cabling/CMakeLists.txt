add_unit_test(cabling SOURCES maps_test.cpp USES cabling)
