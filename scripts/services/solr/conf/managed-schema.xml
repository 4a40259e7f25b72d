<schema name="docs" version="1.7">
  <uniqueKey>id</uniqueKey>
  <field name="id" type="string" required="true"/>
  <dynamicField name="*_i" type="pint"/>
  <dynamicField name="*_l" type="plong"/>
  <dynamicField name="*_ds" type="pdouble" multiValued="true"/>
  <dynamicField name="*_txt" type="text_general"/>
  <fieldType name="string" class="solr.StrField"/>
  <fieldType name="pint" class="solr.IntPointField"/>
  <fieldType name="plong" class="solr.LongPointField"/>
  <fieldType name="pdouble" class="solr.DoublePointField"/>
  <fieldType name="text_general" class="solr.TextField" multiValued="true">
    <analyzer>
      <tokenizer name="standard"/>
      <filter name="lowercase"/>
    </analyzer>
  </fieldType>
</schema>
