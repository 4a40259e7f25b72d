<?xml version="1.0"?>
<regex-normalize>
  <!-- A page for printing is the page itself. -->
  <regex>
    <pattern>/print/(\w+)$</pattern>
    <substitution>/$1</substitution>
  </regex>
</regex-normalize>
