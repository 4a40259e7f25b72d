<config>
  <luceneMatchVersion>9.12</luceneMatchVersion>
  <requestHandler name="/select" class="solr.SearchHandler"/>
</config>
